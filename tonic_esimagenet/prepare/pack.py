"""From a dataset in any layout to the packed one."""

import hashlib
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import deflate

from .._support.errors import DamagedFileError, Skipped
from .._support.workers import worker_count
from ..storage.locate import dataset_folder, dataset_splits, open_store
from ..storage.manifest import Manifest
from ..storage.store import Sample, Store, read_canvas
from .destination import check_destination
from .job import Chunk, chunked, is_probed, run_job


def pack(
    source: str | os.PathLike[str],
    destination: str | os.PathLike[str],
    *,
    skip_damaged: bool = False,
    workers: int | None = None,
    progress: bool = True,
) -> Manifest:
    """Store a dataset in a few large files, without loss, or finish an interrupted run.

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
    reader, first = _Reader(origin.absolute(), stores, skip_damaged), next(iter(stores.values()))
    job = Manifest("packed", first.odg, first.class_ids, reader.digest(), first.has_picture_sizes)
    total = sum(len(store.labels) for store in stores.values())
    return run_job(
        folder, job, reader, reader.chunks(), total=total, workers=workers, progress=progress
    )


@dataclass
class _Reader:
    folder: Path
    stores: dict[str, Store]
    skip_damaged: bool

    def __call__(self, split: str, index: int) -> Sample | Skipped:
        store, name = self.stores[split], self._name(split, index)
        try:
            frames = read_canvas(store, index)
        except (FileNotFoundError, DamagedFileError) as error:
            if not self.skip_damaged:
                raise
            reason = getattr(error, "strerror", None) or str(error).partition(f"{name}: ")[2]
            return Skipped(f"{split}/{name}", reason, failed=True)
        return Sample(name, int(store.labels[index]), *store.scaled_size(index), frames)

    def chunks(self) -> Iterator[Chunk]:
        for split, store in self.stores.items():
            yield from chunked(split, range(len(store.labels)))

    def digest(self) -> str:
        """Covers every name, label and size, and the events of a spread of samples."""
        digest = hashlib.sha256()
        for split, store in self.stores.items():
            for index, label in enumerate(store.labels.tolist()):
                entry = (split, self._name(split, index), label, store.scaled_size(index))
                digest.update(ascii(entry).encode())
                if is_probed(index) and isinstance(sample := self(split, index), Sample):
                    digest.update(b"%d" % deflate.crc32(sample.frames))
        return digest.hexdigest()

    def _name(self, split: str, index: int) -> str:
        return self.stores[split].name(index).removeprefix(f"{self.folder / split}/")
