"""Opening a path without knowing whether it holds events or pictures."""

import os
from collections.abc import Mapping
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from ..odg.transform import ODG
from ..pictures.files import FileList, file_on_disk, folder_files
from ..pictures.labels import NoLabelsError
from ..pictures.layouts import Source
from ..pictures.unlabelled import all_pictures, is_archive_name
from ..storage.locate import dataset_splits, find_dataset, open_store
from .picture_folder import PictureFolder
from .sample_files import SampleFiles
from .sample_names import SampleNames


def open_splits(
    root: Path, odg: Mapping[str, Any], classes: Any = None, *, allow_unlabelled: bool = False
) -> dict[str, Any]:
    """The "train" and "val" splits that `root` has, as datasets of frames.

    Pictures are converted by `ODG(**odg)` as they are read. Stored events must match `odg`.
    With `allow_unlabelled`, pictures that have no classes are a "train" split with targets of -1.
    """
    from .es_imagenet import ESImageNet  # Tonic loads torch, which the analyses can do without
    from .odg_dataset import ODGDataset

    if folder := find_dataset(root):
        splits: dict[str, Any] = {
            split: ESImageNet(folder, split == "train", output="frames", classes=classes)
            for split in dataset_splits(folder)
        }
        for dataset in splits.values():
            dataset.odg.check_settings(odg, str(folder))
        return splits
    converter = ODG(**odg, output="frames")
    source = _source(root, allow_unlabelled and classes is None)
    folders = {s: PictureFolder(source, s == "train", classes=classes) for s in source.splits}
    converter.check_range(chain(*(pictures.spread() for pictures in folders.values())), str(root))
    return {split: ODGDataset(pictures, converter) for split, pictures in folders.items()}


def _source(root: Path, allow_unlabelled: bool) -> Source:
    try:
        source = Source(root)
        if len(source.class_ids) > 1 or not allow_unlabelled:  # one folder is only a wrapper
            return source
    except NoLabelsError:
        if not allow_unlabelled:
            raise
    return Source(root, labelled=False)


def open_parts(source: Any, split: str | None) -> list[Any]:
    """What `Samples` takes, as sequences: `SampleNames` for events, and any other for pictures."""
    sample_file = SampleFiles()

    def parts(item: Any) -> list[Any]:
        if hasattr(item, "stored"):  # an ESImageNet
            return [item.data]
        if isinstance(item, PictureFolder) or hasattr(item, "image_transform"):  # an ODGDataset
            return [item]
        if not isinstance(item, str | os.PathLike):
            return [[item]]
        path = Path(item).expanduser()
        if path.is_dir() or is_archive_name(path.name):
            return _folder_parts(path, split, sample_file)
        if path.suffix.lower() == ".npz":
            return [sample_file(path)]
        path.stat()  # a missing file is named now, and not after the others' work
        return [[file_on_disk(path, str(path))]]

    if isinstance(source, list | tuple):
        return [part for item in source for part in parts(item)]
    is_one = isinstance(source, str | os.PathLike) or hasattr(source, "stored")
    is_one = is_one or not hasattr(source, "__len__")
    return parts(source) if is_one or getattr(source, "ndim", 4) < 4 else [source]


def _folder_parts(path: Path, split: str | None, sample_file: SampleFiles) -> list[Any]:
    if folder := find_dataset(path):
        stores = [
            open_store(folder, name) for name in ([split] if split else dataset_splits(folder))
        ]
        return [SampleNames(store, np.arange(len(store.labels))) for store in stores]
    try:
        return [FileList(all_pictures(path, split))]
    except FileNotFoundError:
        if not (files := [f for f in folder_files(path, "") if f.name.endswith(".npz")]):
            raise
    return [sample_file(Path(file.path)) for file in files]
