"""What `convert` and `pack` share: chunks of work that survive being interrupted.

A worker writes a chunk's samples and then a record of them. A later run keeps a chunk only if
its source and its samples still have the recorded checksums. Lists are made from the records, so
the number of workers leaves no trace.
"""

import json
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from .._support.atomic import atomic_write
from .._support.errors import Skipped
from .._support.workers import Progress, map_in_order
from ..storage.manifest import Manifest, write_manifest
from ..storage.release import ReleaseWriter
from ..storage.store import Row, Sample, Writer
from .chunks import FIRST_CHUNK, Chunk, Origin, Reading, Record, content_digest
from .destination import CHANGED, SCRATCH_NAME, claim, refusal, same_job
from .finished import Finished

Key = tuple[str, int]  # a chunk's split and number


def run_job(
    folder: Path, job: Manifest, origin: Origin, chunks: Callable[[], Iterable[Chunk]],
    *, total: int, workers: int, progress: bool,
) -> Manifest:  # fmt: skip
    """Make a sample of each of the `total` items in `chunks`, and give the finished manifest."""

    def each_chunk(label: str, work: Callable[[Chunk], Any]) -> dict[Key, Any]:
        results, most_useful = {}, -(-total // FIRST_CHUNK)
        done = map_in_order(partial(_keyed, work), chunks(), min(workers, most_useful))
        with Progress(label, total, progress, unit=" samples") as bar, closing(done):
            for key, count, result in done:
                results[key] = result
                bar.update(count)
        return results

    work = _ChunkWork(origin, _writer(folder, job))
    if (found := same_job(folder, job)) and found.finished:
        work.finished = Finished(folder, found, origin, chunks())
        findings = each_chunk("checking", work.finished.check)
        if found.content_digest not in ("", content_digest(f.checksum for f in findings.values())):
            raise refusal(folder, CHANGED)
        work.whole = {key: f.checksum for key, f in findings.items() if f.is_whole}
        if len(work.whole) == len(findings) and not (folder / SCRATCH_NAME).exists():
            return replace(found, odg=job.odg, empty=sum(f.empty for f in findings.values()))
    with claim(folder, job) as found:
        if work.finished or not found.finished:
            made = each_chunk("repairing" if work.finished else folder.name, work)
            manifest = _finish(job, work, Counter(split for split, _ in made))
            write_manifest(folder, manifest)
            return replace(manifest, repaired=sum(made.values()) if work.finished else 0)
    # Another process has finished it meanwhile, perhaps from other pictures.
    return run_job(folder, job, origin, chunks, total=total, workers=workers, progress=progress)


def _keyed(work: Callable[[Chunk], Any], chunk: Chunk) -> tuple[Key, int, Any]:
    # Once it has freed a block this large, glibc stops handing each picture's buffers back to
    # the system. Faulting them in again took a tenth of a conversion's time.
    np.empty(16 << 20, np.uint8)
    return (chunk.split, chunk.number), len(chunk.items), work(chunk)


@dataclass
class _ChunkWork:
    origin: Origin
    writer: Writer
    finished: Finished | None = None  # the dataset under repair
    whole: dict[Key, int] = field(default_factory=dict)  # its good chunks' sources' checksums

    def __call__(self, chunk: Chunk) -> int:
        """See that the chunk is on disk and recorded. Gives the number of samples made for that."""
        kept = self._earlier(chunk)
        if kept and not self.writer.holds(chunk.split, chunk.number, kept.rows):
            kept = None
        record = kept or self._make(chunk)
        with atomic_write(self._record_path(chunk.split, chunk.number), sync=False) as file:
            file.write(json.dumps(record).encode())
        return 0 if kept else len(record.rows)

    def record(self, split: str, number: int) -> Record:
        checksum, rows, skipped, empty = json.loads(self._record_path(split, number).read_bytes())
        return Record(checksum, [Row(*row) for row in rows], [Skipped(*s) for s in skipped], empty)

    def _earlier(self, chunk: Chunk) -> Record | None:
        key = chunk.split, chunk.number
        if self.finished and key in self.whole:
            return self.finished.record(chunk, self.whole[key])
        try:
            record = self.record(*key)
        except (FileNotFoundError, ValueError):  # after a power cut; or 0.1.0's, without checksum
            return None
        return record if record.checksum == Reading(self.origin, chunk).only_checksum() else None

    def _make(self, chunk: Chunk) -> Record:
        reading, skipped, is_empty = Reading(self.origin, chunk), [], []

        def samples() -> Iterator[Sample]:
            for item, made in zip(chunk.items, reading.samples(), strict=True):
                if isinstance(made, Skipped):
                    skipped.append(made)
                    self.writer.discard(chunk.split, item.name)
                else:
                    is_empty.append(not made.frames.max())
                    yield made

        rows = self.writer.write(chunk.split, chunk.number, samples())
        return Record(reading.checksum, rows, skipped, sum(is_empty))

    def _record_path(self, split: str, number: int) -> Path:
        return self.writer.scratch / f"{split}-{number}.json"


def _writer(folder: Path, job: Manifest) -> Writer:
    if job.layout == "npz":
        return ReleaseWriter(folder, folder / SCRATCH_NAME, job.odg)
    from ..storage.packed_writer import PackedWriter  # only this layout needs pyarrow

    return PackedWriter(folder, folder / SCRATCH_NAME, job.odg)


def _finish(job: Manifest, work: _ChunkWork, chunk_counts: Counter[str]) -> Manifest:
    samples: Counter[str] = Counter()
    sources, lists, skipped, empty = [], {}, list(job.skipped), 0
    for split, chunk_count in chunk_counts.items():
        for number in range(chunk_count):
            record = work.record(split, number)
            samples[split] += len(record.rows)
            sources.append(record.checksum)
            skipped += record.skipped
            empty += record.empty
        if samples[split]:
            rows = (work.record(split, number).rows for number in range(chunk_count))
            lists[split] = work.writer.finish(split, rows)
    return replace(
        job, source=f"{job.source} {content_digest(sources)}", finished=True,
        samples=dict(+samples), index_checksums=lists, skipped=skipped, empty=empty,
    )  # fmt: skip
