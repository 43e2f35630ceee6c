"""Writes the packed layout. Each chunk is first a part in the scratch folder."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

import deflate

from .._support.atomic import atomic_write
from .._support.errors import DamagedFileError
from .codec import Codec
from .packed import index_path, sample_places, shard_name, write_index, write_shard
from .store import Row, Sample, Writer

CHUNKS_PER_SHARD = 256


class _Shard:
    """A shard that an earlier run may have left, whole or damaged."""

    def __init__(self, path: Path) -> None:
        self.path, self._places = path, sample_places(path)
        self._checksums = [deflate.crc32(data) for data in self._read(self._places)]

    def is_exactly(self, rows: list[Row]) -> bool:
        return bool(rows) and self._checksums == [row.crc32 for row in rows]

    def find(self, rows: list[Row]) -> list[bytes] | None:
        """A chunk's samples, which lie in a run. Its start depends on what was skipped before."""
        wanted = [row.crc32 for row in rows]
        for start, checksum in enumerate(self._checksums):
            if checksum == wanted[0] and self._checksums[start : start + len(rows)] == wanted:
                return list(self._read(self._places[start : start + len(rows)]))
        return None

    def _read(self, places: list[tuple[int, int]]) -> Iterator[bytes]:
        if places:
            with self.path.open("rb") as file:
                for offset, length in places:
                    file.seek(offset)
                    yield file.read(length)


class PackedWriter(Writer):
    _last_shard: _Shard | None = None

    def write(self, split: str, chunk: int, samples: Iterable[Sample]) -> list[Row]:
        rows, codec = [], Codec(self.odg.positions)
        with atomic_write(self._part(split, chunk), sync=False) as file:
            for sample in samples:
                data = codec.encode(sample.frames)
                file.write(data)
                rows.append(Row.of(sample, data))
        return rows

    def holds(self, split: str, chunk: int, rows: list[Row]) -> bool:
        return self._find(split, chunk, rows) is not None

    def finish(self, split: str, chunks: Iterable[list[Row]]) -> int:
        return write_index(index_path(self.folder, split), self._join_shards(split, chunks))

    def _join_shards(self, split: str, chunks: Iterable[list[Row]]) -> Iterator[list[tuple]]:
        """Each shard's rows of the index. Its parts go at once, so the disk need not hold both."""
        numbered = enumerate(chunks)
        while group := list(islice(numbered, CHUNKS_PER_SHARD)):
            shard = group[0][0] // CHUNKS_PER_SHARD
            earlier, rows = self._earlier(split, shard), [r for _, some in group for r in some]
            if not earlier.is_exactly(rows):
                write_shard(earlier.path, self._samples(split, group))
            for chunk, _ in group:
                self._part(split, chunk).unlink(missing_ok=True)
            placed = zip(rows, sample_places(earlier.path), strict=True)
            yield [(*row, shard, offset) for row, (offset, _) in placed]

    def _samples(self, split: str, group: list[tuple[int, list[Row]]]) -> Iterator[bytes]:
        for chunk, rows in group:
            if (samples := self._find(split, chunk, rows)) is None:
                raise DamagedFileError(f"{self._part(split, chunk)}: it changed; run this again")
            yield from samples

    def _find(self, split: str, chunk: int, rows: list[Row]) -> list[bytes] | None:
        """A chunk's samples, from its part or else from the shard that the part was joined to."""
        with suppress(FileNotFoundError), self._part(split, chunk).open("rb") as file:
            samples = [file.read(row.length) for row in rows]
            if all(map(Row.describes, rows, samples)):
                return samples
        return self._earlier(split, chunk // CHUNKS_PER_SHARD).find(rows) if rows else []

    def _earlier(self, split: str, shard: int) -> _Shard:
        path = self.folder / shard_name(split, shard)
        if not self._last_shard or self._last_shard.path != path:
            self._last_shard = _Shard(path)
        return self._last_shard

    def _part(self, split: str, chunk: int) -> Path:
        return self.scratch / f"{split}-{chunk}.bin"
