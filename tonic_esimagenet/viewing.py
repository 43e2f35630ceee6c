"""Picking one sample to look at, from whatever a path holds."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from .classes import class_names
from .odg import ODG
from .picture_folder import find_pictures, read_picture, split_folders
from .pictures import Picture
from .storage.locate import dataset_splits, find_dataset, open_store


class View(NamedTuple):
    frames: np.ndarray
    odg: ODG
    title: str
    picture: Picture | None


def pick_sample(source: Path, index: int, split: str | None, odg: Mapping[str, Any]) -> View:
    """Sample `index` of an event dataset or of a folder of pictures, or the one picture."""
    if folder := find_dataset(source):
        store = open_store(folder, split or next(iter(dataset_splits(folder)), "train"))
        store.odg.check_settings(odg, str(folder))
        row = _pick(range(len(store.labels)), index, source)
        frames = store.read(row, store.odg.geometry.sensor(*store.scaled_size(row)))
        return View(frames, store.odg, class_names(store.class_ids)[store.labels[row]], None)
    splits = {} if source.is_file() else split_folders(source)
    if split and split not in splits:
        raise FileNotFoundError(f"{source} has no {split}/ folder")
    top = splits.get(split or "train", source)
    path = source if source.is_file() else Path(_pick(list(find_pictures(top)), index, top))
    (title,) = class_names([path.stem if top in (path, path.parent) else path.parent.name])
    picture, converter = read_picture(path), ODG(**odg, output="frames")
    return View(converter(picture), converter, title, picture)


def _pick(items: Sequence[Any], index: int, source: Path) -> Any:
    if not -len(items) <= index < len(items):
        raise ValueError(f"{source} has {len(items):,} samples, so none has the index {index}")
    return items[index]
