"""From a dataset in any layout to the packed one."""

import hashlib
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import deflate
import numpy as np

from .._support.errors import DamagedFileError, Skipped
from .._support.workers import worker_count
from ..storage.locate import dataset_folder, dataset_splits, open_store
from ..storage.manifest import Manifest
from ..storage.store import Sample, Store, read_canvas, sample_name
from .chunks import Chunk, Item, chunked, is_probed
from .destination import check_destination
from .job import run_job
from .verify import unlisted_samples


def pack(
    source: str | os.PathLike[str],
    destination: str | os.PathLike[str],
    *,
    skip_damaged: bool = False,
    workers: int | None = None,
    progress: bool = True,
) -> Manifest:
    """Store a dataset in a few large files, without loss, or finish an interrupted run.

    A finished one is checked against the source, and repaired if it is damaged.

    Args:
        source: whatever `ESImageNet` opens.
        destination: a new or empty folder.
        skip_damaged: leave out missing and damaged samples, and list them in the result's
            `failed`. Otherwise the first one stops the run, which goes on once it is replaced.
        workers: the number of processes; by default one for each core.
    """
    origin, folder = dataset_folder(Path(source).expanduser()), Path(destination).expanduser()
    workers = worker_count(workers)
    check_destination(origin, folder)
    stores = {split: open_store(origin, split) for split in dataset_splits(origin)}
    if not stores:
        raise ValueError(f"{origin} has no samples")
    reader, first = _Samples(stores, skip_damaged), next(iter(stores.values()))
    unlisted = [
        Skipped(f"{split}/{name}", "not in the label list", failed=False)
        for split, store in stores.items()
        for name in unlisted_samples(store)
    ]
    job = Manifest(
        "packed", first.odg, first.class_ids, reader.digest(), first.has_picture_sizes,
        skipped=unlisted,
    )  # fmt: skip
    total = sum(len(store.labels) for store in stores.values())
    return run_job(
        folder, job, reader, reader.chunks, total=total, workers=workers, progress=progress
    )


@dataclass
class _Samples:
    stores: dict[str, Store]
    skip_damaged: bool

    def read(self, split: str, item: Item) -> np.ndarray | Skipped:
        try:
            return read_canvas(self.stores[split], item.place)
        except (FileNotFoundError, DamagedFileError) as error:
            if not self.skip_damaged:
                raise
            reason = getattr(error, "strerror", None) or str(error).partition(f"{item.name}: ")[2]
            return Skipped(item.source, reason, failed=True)

    def make(self, split: str, item: Item, content: np.ndarray) -> Sample:
        return Sample(item.name, item.label, *self.stores[split].scaled_size(item.place), content)

    def chunks(self) -> Iterator[Chunk]:
        for split in self.stores:
            yield from chunked(split, self._items(split))

    def digest(self) -> str:
        """Covers every name, label and size, and the events of a spread of samples."""
        digest = hashlib.sha256()
        for split, store in self.stores.items():
            for item in self._items(split):
                entry = (split, item.name, item.label, store.scaled_size(item.place))
                digest.update(ascii(entry).encode())
                if is_probed(item.place) and not isinstance(
                    read := self.read(split, item), Skipped
                ):
                    digest.update(b"%d" % deflate.crc32(read))
        return digest.hexdigest()

    def _items(self, split: str) -> Iterator[Item]:
        store = self.stores[split]
        for index, label in enumerate(map(int, store.labels)):
            name = sample_name(store, index)
            yield Item(f"{split}/{name}", name, label, index)
