"""Opening a folder without knowing whether it holds events or pictures."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ..odg.transform import ODG
from ..pictures.layouts import Source
from ..storage.locate import dataset_splits, find_dataset
from .es_imagenet import ESImageNet
from .odg_dataset import ODGDataset
from .picture_folder import PictureFolder


def open_splits(
    root: Path, odg: Mapping[str, Any], classes: Any = None
) -> dict[str, ESImageNet | ODGDataset]:
    """The "train" and "val" splits that `root` has, as datasets of frames.

    Pictures are converted by `ODG(**odg)` as they are read. Stored events must match `odg`.
    """
    folder = find_dataset(root)
    if folder is None:
        converter, source = ODG(**odg, output="frames"), Source(root)
        return {
            split: ODGDataset(PictureFolder(source, split == "train", classes=classes), converter)
            for split in source.splits
        }
    splits: dict[str, Any] = {
        split: ESImageNet(folder, split == "train", output="frames", classes=classes)
        for split in dataset_splits(folder)
    }
    for dataset in splits.values():
        dataset.odg.check_settings(odg, str(folder))
    return splits
