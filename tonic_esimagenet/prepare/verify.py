"""Reads every sample of a dataset, and lists the ones that cannot be read."""

import os
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np

from .._support.errors import DamagedFileError
from .._support.workers import Progress, map_in_order, worker_count
from ..pictures.files import folder_files
from ..storage.locate import dataset_folder, dataset_splits, open_store
from ..storage.store import SPLITS, Store, read_sensor, sample_name

_CHUNK_SIZE = 256


@dataclass
class Verification:
    """The number of samples that were checked, and a message for each problem."""

    samples: int = 0
    missing: list[str] = field(default_factory=list)
    damaged: list[str] = field(default_factory=list)
    unlisted: list[str] = field(default_factory=list)  # sample files that the label list lacks

    @property
    def ok(self) -> bool:
        return not (self.missing or self.damaged or self.unlisted)


def verify(
    root: str | os.PathLike[str], *, workers: int | None = None, progress: bool = True
) -> Verification:
    """Check every sample of every split that the dataset at or below `root` has."""
    folder, workers = dataset_folder(Path(root).expanduser()), worker_count(workers)
    splits, result = dataset_splits(folder), Verification()
    for split in SPLITS:
        if split not in splits and not (folder / split).is_dir():
            continue
        try:
            store = open_store(folder, split)
        except (FileNotFoundError, DamagedFileError) as error:
            _note(result, error, str(folder / split))
            continue
        result.unlisted += [
            f"{store.prefix}{name}: {store.list_path.name} lacks it, and may be cut off"
            for name in unlisted_samples(store)
        ]
        total = len(store.labels)
        starts = range(0, total, _CHUNK_SIZE)
        checked = map_in_order(partial(_check, store), starts, min(workers, len(starts)))
        with Progress(split, total, progress, unit=" samples") as bar, closing(checked):
            for part in checked:
                result.samples += part.samples
                result.missing += part.missing
                result.damaged += part.damaged
                bar.update(part.samples)
    return result


def unlisted_samples(store: Store) -> list[str]:
    """The `.npz` files in a split's folder that its list does not name."""
    if not store.prefix:  # a packed index has a checksum
        return []
    # Folded, as some file systems do. Hashes, as a million names would take 150 MB.
    names = (os.path.normpath(sample_name(store, index)) for index in range(len(store.labels)))
    listed = np.sort(np.fromiter((hash(name.casefold()) for name in names), np.int64))
    found = (file.name[2:] for file in folder_files(store.prefix, "."))

    def is_listed(name: str) -> bool:
        key = hash(os.path.normpath(name).casefold())
        return listed[listed.searchsorted(key) % len(listed)] == key

    return [name for name in found if name.lower().endswith(".npz") and not is_listed(name)]


def _check(store: Store, start: int) -> Verification:
    indices = range(len(store.labels))[start : start + _CHUNK_SIZE]
    result = Verification(len(indices))
    for index in indices:
        try:
            read_sensor(store, index)
        except (OSError, DamagedFileError) as error:
            _note(result, error, store.name(index))
    return result


def _note(result: Verification, error: Exception, name: str) -> None:
    message = str(error)
    if isinstance(error, OSError) and error.strerror:
        place = name if error.filename in (None, name) else f"{error.filename} (for {name})"
        message = f"{place}: {error.strerror}"
    (result.missing if isinstance(error, FileNotFoundError) else result.damaged).append(message)
