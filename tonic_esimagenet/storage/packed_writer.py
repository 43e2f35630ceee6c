"""Writes the packed layout. Each chunk is first a part in the scratch folder."""

from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path

from .._support.atomic import atomic_write
from .codec import Codec
from .packed import index_path, sample_offsets, shard_name, write_index, write_shard
from .store import Row, Sample, Writer, has_length

CHUNKS_PER_SHARD = 256


class PackedWriter(Writer):
    def write(self, split: str, chunk: int, samples: Iterable[Sample]) -> list[Row]:
        rows, codec = [], Codec(self.odg.positions)
        with atomic_write(self._part(split, chunk), sync=False) as file:
            for sample in samples:
                data = codec.encode(sample.frames)
                file.write(data)
                rows.append(Row.of(sample, data))
        return rows

    def holds(self, split: str, chunk: int, rows: list[Row]) -> bool:
        length = sum(row.length for row in rows)
        is_joined = self._shard(split, chunk // CHUNKS_PER_SHARD).exists()
        return is_joined or has_length(self._part(split, chunk), length)

    def finish(self, split: str, chunks: Iterable[list[Row]]) -> int:
        return write_index(index_path(self.folder, split), self._join_shards(split, chunks))

    def _join_shards(self, split: str, chunks: Iterable[list[Row]]) -> Iterator[list[tuple]]:
        """Each shard's rows of the index. Its parts go at once, so the disk need not hold both."""
        numbered = enumerate(chunks)
        while group := list(islice(numbered, CHUNKS_PER_SHARD)):
            shard = group[0][0] // CHUNKS_PER_SHARD
            path = self._shard(split, shard)
            if not path.exists():
                write_shard(
                    path, (data for part in group for data in self._read_part(split, *part))
                )
            for chunk, _ in group:
                self._part(split, chunk).unlink(missing_ok=True)
            placed = zip((r for _, rows in group for r in rows), sample_offsets(path), strict=True)
            yield [(*row, shard, offset) for row, offset in placed]

    def _read_part(self, split: str, chunk: int, rows: list[Row]) -> Iterator[bytes]:
        with self._part(split, chunk).open("rb") as file:
            yield from (file.read(row.length) for row in rows)

    def _part(self, split: str, chunk: int) -> Path:
        return self.scratch / f"{split}-{chunk}.bin"

    def _shard(self, split: str, shard: int) -> Path:
        return self.folder / shard_name(split, shard)
