"""The units of work of `convert` and `pack`, and what is noted of each."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from itertools import count, islice
from typing import Any, NamedTuple, Protocol

import deflate

from .._support.errors import Skipped
from ..storage.store import Row, Sample

FIRST_CHUNK, _LARGEST_CHUNK = 6, 64


class Item(NamedTuple):
    """What is to become one sample."""

    source: str  # what to call it if it is skipped
    name: str  # the sample's
    label: int
    place: Any  # where its origin finds it


class Chunk(NamedTuple):
    split: str
    number: int  # counted from 0 in each split
    items: Sequence[Item]


class Record(NamedTuple):
    """What became of a chunk."""

    checksum: int  # of what it was made from
    rows: list[Row]
    skipped: list[Skipped]
    empty: int  # how many of the samples have no events


class Origin(Protocol):
    """Where samples come from. Reading is apart from making, so that a check can stop there."""

    def read(self, split: str, item: Item) -> Any:
        """A buffer that decides the item's sample, or `Skipped`."""

    def make(self, split: str, item: Item, content: Any) -> Sample | Skipped: ...


class Reading:
    """One pass over a chunk's part of the source, which leaves its checksum."""

    def __init__(self, origin: Origin, chunk: Chunk) -> None:
        self._origin, self._chunk = origin, chunk
        self.checksum = 0

    def samples(self) -> Iterator[Sample | Skipped]:
        for item, content in self._contents():
            is_skipped = isinstance(content, Skipped)
            yield content if is_skipped else self._origin.make(self._chunk.split, item, content)

    def only_checksum(self) -> int:
        for _ in self._contents():
            pass
        return self.checksum

    def _contents(self) -> Iterator[tuple[Item, Any]]:
        for item in self._chunk.items:
            content = self._origin.read(self._chunk.split, item)
            data = b"skipped" if isinstance(content, Skipped) else content
            self.checksum = deflate.crc32(data, self.checksum)
            yield item, content


def chunked(split: str, items: Iterable[Item]) -> Iterator[Chunk]:
    """Chunks grow from 6 to 64 items, so that a small job is shared out evenly too."""
    remaining = iter(items)
    for number in count():
        if not (taken := list(islice(remaining, min(FIRST_CHUNK + number // 4, _LARGEST_CHUNK)))):
            return
        yield Chunk(split, number, taken)


def is_probed(position: int) -> bool:
    """Whether the listing's digest, which is needed before any work, covers this content."""
    return position < 100 or position % 1000 == 0


def content_digest(checksums: Iterable[int]) -> str:
    """Stands for all of a source's content, from its chunks' checksums."""
    return hashlib.sha256(str(list(checksums)).encode()).hexdigest()
