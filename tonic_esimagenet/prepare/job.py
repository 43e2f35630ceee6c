"""What `convert` and `pack` share: chunks of work that survive being interrupted.

A worker writes a chunk's samples and then a record of them. A later run does only the chunks
that have no record. Lists are made from the records, so the number of workers leaves no trace.
"""

import json
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import count, islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from .._support.atomic import atomic_write
from .._support.errors import Skipped
from .._support.workers import Progress, map_in_order
from ..storage.manifest import Manifest, write_manifest
from ..storage.release import ReleaseWriter
from ..storage.store import Row, Sample, Writer
from .destination import SCRATCH_NAME, claim

_FIRST_CHUNK, _LARGEST_CHUNK = 6, 64

Maker = Callable[[str, Any], Sample | Skipped]


class Chunk(NamedTuple):
    split: str
    number: int  # counted from 0 in each split
    items: Sequence[Any]


def chunked(split: str, items: Iterable[Any]) -> Iterator[Chunk]:
    """Chunks grow from 6 to 64 items, so that a small job is shared out evenly too."""
    remaining = iter(items)
    for number in count():
        if not (taken := list(islice(remaining, min(_FIRST_CHUNK + number // 4, _LARGEST_CHUNK)))):
            return
        yield Chunk(split, number, taken)


def is_probed(position: int) -> bool:
    """Whether a source's digest covers this file's content. All would double the reading."""
    return position < 100 or position % 1000 == 0


@dataclass
class _ChunkWork:
    make: Maker
    writer: Writer

    def __call__(self, chunk: Chunk) -> Chunk:
        split, number, items = chunk
        # Once it has freed a block this large, glibc stops handing each picture's buffers back to
        # the system. Faulting them in again took a tenth of a conversion's time.
        np.empty(16 << 20, np.uint8)
        if not self._is_done(split, number):
            skipped: list[Skipped] = []
            rows = self.writer.write(split, number, self._samples(split, items, skipped))
            with atomic_write(self._record_path(split, number), sync=False) as file:
                file.write(json.dumps([rows, skipped]).encode())
        return chunk._replace(items=range(len(items)))  # only their number need travel back

    def record(self, split: str, number: int) -> tuple[list[Row], list[Skipped]]:
        rows, skipped = json.loads(self._record_path(split, number).read_bytes())
        return [Row(*row) for row in rows], [Skipped(*entry) for entry in skipped]

    def _samples(self, split: str, items: Sequence, skipped: list[Skipped]) -> Iterator[Sample]:
        for item in items:
            made = self.make(split, item)
            if isinstance(made, Skipped):
                skipped.append(made)
            else:
                yield made

    def _is_done(self, split: str, number: int) -> bool:
        try:
            rows, _ = self.record(split, number)
        except (FileNotFoundError, ValueError):  # a power cut can leave a record empty
            return False
        return self.writer.holds(split, number, rows)

    def _record_path(self, split: str, number: int) -> Path:
        return self.writer.scratch / f"{split}-{number}.json"


def run_job(
    folder: Path, job: Manifest, make: Maker, chunks: Iterable[Chunk],
    *, total: int, workers: int, progress: bool,
) -> Manifest:  # fmt: skip
    """Make a sample of each of the `total` items in `chunks`, and give the finished manifest."""
    with claim(folder, job) as manifest:
        if manifest.finished:
            return manifest
        work = _ChunkWork(make, _writer(folder, job))
        chunk_counts: Counter[str] = Counter()
        done = map_in_order(work, chunks, min(workers, -(-total // _FIRST_CHUNK)))
        with Progress(folder.name, total, progress, unit=" samples") as bar, closing(done):
            for chunk in done:
                chunk_counts[chunk.split] += 1
                bar.update(len(chunk.items))
        manifest = _finish(job, work, chunk_counts)
        write_manifest(folder, manifest)
        return manifest


def _writer(folder: Path, job: Manifest) -> Writer:
    if job.layout == "npz":
        return ReleaseWriter(folder, folder / SCRATCH_NAME, job.odg)
    from ..storage.packed_writer import PackedWriter  # only this layout needs pyarrow

    return PackedWriter(folder, folder / SCRATCH_NAME, job.odg)


def _finish(job: Manifest, work: _ChunkWork, chunk_counts: Counter[str]) -> Manifest:
    samples: Counter[str] = Counter()
    checksums, skipped = {}, list(job.skipped)
    for split, chunk_count in chunk_counts.items():
        for number in range(chunk_count):
            rows, left_out = work.record(split, number)
            samples[split] += len(rows)
            skipped += left_out
        if samples[split]:
            chunks = (work.record(split, number)[0] for number in range(chunk_count))
            if (checksum := work.writer.finish(split, chunks)) is not None:
                checksums[split] = checksum
    return replace(
        job, finished=True, samples=dict(+samples), index_checksums=checksums, skipped=skipped
    )
