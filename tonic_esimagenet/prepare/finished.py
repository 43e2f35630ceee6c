"""Holds a finished dataset against its source, and changes nothing."""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from .._support.errors import DamagedFileError, Skipped
from ..storage.locate import open_store
from ..storage.manifest import Manifest
from ..storage.store import Row, Sample, Store, file_checksum, read_sample, sample_name
from .chunks import Chunk, Item, Origin, Reading, Record
from .destination import refusal


class Finding(NamedTuple):
    checksum: int  # of the chunk's source as it is now
    is_whole: bool
    empty: int


class Finished:
    def __init__(
        self, folder: Path, manifest: Manifest, origin: Origin, chunks: Iterable[Chunk]
    ) -> None:
        self._folder, self._manifest, self._origin = folder, manifest, origin
        self._skipped = {entry.source: entry for entry in manifest.skipped}
        self._stores: dict[str, Store] = {}  # only those whose list can be trusted
        for split in manifest.samples:
            with suppress(FileNotFoundError, DamagedFileError):
                store = open_store(folder, split)
                if manifest.index_checksums.get(split) in (None, file_checksum(store.list_path)):
                    self._stores[split] = store
        self._starts: dict[tuple[str, int], int] = {}  # of each chunk, among its split's samples
        counts: Counter[str] = Counter()
        for split, number, items in chunks:
            self._starts[split, number] = counts[split]
            for item in items:
                counts[split] += not self._was_skipped(split, item, counts[split])

    def check(self, chunk: Chunk) -> Finding:
        reading = Reading(self._origin, chunk)
        if self._manifest.content_digest:
            reading.only_checksum()
        else:  # as release 0.1.0 left it
            self._compare(chunk, reading.samples())
        record = self.record(chunk, reading.checksum)
        return Finding(reading.checksum, record is not None, record.empty if record else 0)

    def record(self, chunk: Chunk, checksum: int) -> Record | None:
        """The record that the chunk's work left, or None if any of its samples is damaged."""
        rows, skipped, empty = [], [], 0
        for found in self._stored(chunk):
            if found is None:
                return None
            if isinstance(found, Skipped):
                skipped.append(found)
            else:
                rows.append(Row.of(*found))
                empty += not found[0].frames.max()
        return Record(checksum, rows, skipped, empty)

    def _compare(self, chunk: Chunk, samples: Iterable[Sample | Skipped]) -> None:
        for item, found, made in zip(chunk.items, self._stored(chunk), samples, strict=True):
            if isinstance(found, Skipped) or isinstance(made, Skipped):
                is_same = type(found) is type(made)
            else:
                is_same = found is None or np.array_equal(found[0].frames, made.frames)
            if not is_same:
                cause = "which has changed since, or which an earlier release read differently"
                raise refusal(self._folder, f"from {item.source}, {cause}")

    def _stored(self, chunk: Chunk) -> Iterator[tuple[Sample, bytes] | Skipped | None]:
        store, index = self._stores.get(chunk.split), self._starts[chunk.split, chunk.number]
        for item in chunk.items:
            if self._was_skipped(chunk.split, item, index):
                yield self._skipped[item.source]
                continue
            found = None
            if store and self._is_listed(chunk.split, item, index):
                with suppress(FileNotFoundError, DamagedFileError):
                    found = read_sample(store, index), store.stored_bytes(index)
            yield found
            index += 1

    def _was_skipped(self, split: str, item: Item, index: int) -> bool:
        """Rows of a shard may share their name, so that alone does not tell."""
        return item.source in self._skipped and not self._is_listed(split, item, index)

    def _is_listed(self, split: str, item: Item, index: int) -> bool:
        store = self._stores.get(split)
        if not store or index >= len(store.labels):
            return False
        return (sample_name(store, index), store.labels[index]) == (item.name, item.label)
