"""From what a user calls DATA to datasets, and what can be told of any dataset."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from torch.utils.data import IterableDataset, Subset

from tonic_esimagenet import ODG, open_splits

Data = str | os.PathLike[str] | Mapping[str, Any] | Any


def open_data(
    data: Data, odg: Mapping[str, Any] | None = None, classes: Any = None, **options: Any
) -> dict[str, Any]:
    """The "train" and "val" datasets that `data` has. Pictures are converted with `ODG(**odg)`."""
    if isinstance(data, str | os.PathLike):
        return open_splits(Path(data).expanduser(), odg or {}, classes, **options)
    splits = dict(data) if isinstance(data, Mapping) else {"train": data}
    if not splits or not set(splits) <= {"train", "val"}:
        raise ValueError(f'data is a folder, or {{"train": ..., "val": ...}}, not {list(splits)}')
    for name, dataset in splits.items():
        is_indexed = hasattr(dataset, "__len__") and hasattr(dataset, "__getitem__")
        if not is_indexed or isinstance(dataset, str | IterableDataset):
            raise ValueError(
                f"the {name} data must be a dataset or a list of (frames, label), with a length "
                f"and indices, not a {type(dataset).__name__}"
            )
        if not len(dataset):
            raise ValueError(f"the {name} data is empty")
    return splits


def unwrap(dataset: Any) -> tuple[Any, np.ndarray]:
    """The dataset inside any `Subset`s, and the rows of it that they keep."""
    rows = np.arange(len(dataset))
    while type(dataset) is Subset:
        dataset, rows = dataset.dataset, np.asarray(dataset.indices)[rows]
    return dataset, rows


def odg_of(dataset: Any) -> ODG | None:
    """What made the dataset's events, or None for recordings."""
    odg = getattr(unwrap(dataset)[0], "odg", None)
    return odg if isinstance(odg, ODG) else None


def describe(dataset: Any) -> dict[str, Any]:
    """`odg` settings, `class_ids` and `classes`, each None where the dataset does not tell."""
    whole, odg = unwrap(dataset)[0], odg_of(dataset)
    names = getattr(whole, "classes", None)
    names = [str(name) for name in names] if np.iterable(names) else []
    ids = [str(name) for name in getattr(whole, "class_ids", names)]
    if relabel := getattr(whole, "target_transform", None):
        labels = set(np.ravel(getattr(whole, "targets", ())).tolist())
        if not labels or any(as_label(relabel(label)) != label for label in labels):
            names = ids = []  # they are the names of other labels
    return {"odg": odg and odg.settings, "class_ids": ids or None, "classes": names or ids or None}


def as_label(label: Any) -> int:
    try:
        if (number := int(label)) == label:
            return number
    except (TypeError, ValueError, RuntimeError):
        pass
    raise ValueError(
        f"a label is a class's number, not {label!r:.60}: give the dataset a target_transform"
    )


def spread_rows(length: int, count: int) -> np.ndarray:
    """Up to `count` rows from all over a dataset."""
    return np.unique(np.linspace(0, length - 1, count).astype(int))
