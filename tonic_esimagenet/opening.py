"""Opening a folder without knowing whether it holds events or pictures."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from .datasets import ESImageNet, ODGDataset
from .odg import ODG
from .picture_dataset import PictureFolder, picture_splits
from .storage.locate import dataset_splits, find_dataset


def open_splits(
    root: Path, odg: Mapping[str, Any], classes: Any = None
) -> dict[str, ESImageNet | ODGDataset]:
    """The "train" and "val" splits that `root` has, as datasets of frames.

    Pictures are converted by `ODG(**odg)` as they are read. Stored events must match `odg`.
    """
    folder = find_dataset(root)
    if folder is None:
        converter = ODG(**odg, output="frames")
        return {
            split: ODGDataset(PictureFolder(root, split == "train", classes=classes), converter)
            for split in picture_splits(root)
        }
    splits: dict[str, Any] = {
        split: ESImageNet(folder, split == "train", output="frames", classes=classes)
        for split in dataset_splits(folder)
    }
    for dataset in splits.values():
        check_settings(dataset.odg, odg, str(folder))
    return splits


def check_settings(found: ODG, wanted: Mapping[str, Any], name: str) -> None:
    """Refuse events that were made with other values than those in `wanted`."""
    settings = ODG(**(found.settings | dict(wanted))).settings
    for key, value in found.settings.items():
        if value != settings[key]:
            made, needed = ("the release's" if v is None else v for v in (value, settings[key]))
            raise ValueError(f"{name} was made with {key} {made}, but {needed} is needed")
