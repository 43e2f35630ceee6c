"""Picking one sample to look at, from whatever a path holds."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..odg.brightness import Picture
from ..odg.transform import ODG
from ..pictures.classes import class_names
from ..pictures.layouts import all_pictures
from ..storage.locate import dataset_splits, find_dataset, open_store
from ..storage.store import read_sensor


class View(NamedTuple):
    frames: np.ndarray
    odg: ODG
    title: str
    picture: Picture | None
    file: str


def pick_sample(source: Path, index: int, split: str | None, odg: Mapping[str, Any]) -> View:
    """Sample `index` of an event dataset or of a folder of pictures, or the one picture."""
    if folder := find_dataset(source):
        store = open_store(folder, split or next(iter(dataset_splits(folder)), "train"))
        store.odg.check_settings(odg, str(folder))
        row = _pick(range(len(store.labels)), index, source)
        title = class_names(store.class_ids)[store.labels[row]]
        return View(read_sensor(store, row), store.odg, title, None, store.name(row))
    file, class_id = _pick(all_pictures(source, split), index, source)
    picture, converter = file.picture(), ODG(**odg, output="frames")
    return View(converter(picture), converter, class_names([class_id])[0], picture, file.path)


def _pick(items: Sequence[Any], index: int, source: Path) -> Any:
    if not -len(items) <= index < len(items):
        raise ValueError(f"{source} has {len(items):,} samples, so none has the index {index}")
    return items[index]
