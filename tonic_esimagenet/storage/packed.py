"""The packed layout: for each split, Arrow files of packed samples and an Arrow index of them.

The manifest holds each index's checksum, and the index each sample's place and checksum. So a
sample takes one read, with no file kept open, and no parser meets a damaged byte.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import deflate
import numpy as np
import pyarrow as pa

from .._support.atomic import atomic_write
from .._support.errors import DamagedFileError
from ..odg.geometry import Window
from .codec import Codec
from .manifest import Manifest
from .store import file_checksum, number_ranges

_SAMPLES_PER_BATCH = 64
_SHARD_SCHEMA = pa.schema([("sample", pa.large_binary())])
_NUMBERS = np.dtype(
    [
        ("label", "i4"), ("height", "u2"), ("width", "u2"), ("length", "u4"), ("crc32", "u4"),
        ("shard", "u4"), ("offset", "i8"),
    ]
)  # fmt: skip
_NUMBER_NAMES = _NUMBERS.names or ()
_INDEX_SCHEMA = pa.schema(
    [("name", pa.string()), *((key, pa.from_numpy_dtype(_NUMBERS[key])) for key in _NUMBER_NAMES)]
)


def index_path(folder: Path, split: str) -> Path:
    return folder / f"{split}-index.arrow"


def shard_name(split: str, shard: int) -> str:
    return f"{split}-{shard:05}.arrow"


def write_shard(path: Path, samples: Iterator[bytes]) -> None:
    with atomic_write(path) as file, pa.ipc.new_file(file, _SHARD_SCHEMA) as writer:
        while batch := list(islice(samples, _SAMPLES_PER_BATCH)):
            writer.write_batch(pa.record_batch([batch], _SHARD_SCHEMA))


def sample_places(path: Path) -> list[tuple[int, int]]:
    """The offset and length of each sample in a shard. There are none if it cannot be parsed."""
    places: list[tuple[int, int]] = []
    try:
        with pa.memory_map(str(path)) as file:
            content = file.read_buffer()
            table = pa.ipc.open_file(content).read_all()
            table.validate(full=True)
            for column in table[0].chunks if table.schema == _SHARD_SCHEMA else ():
                _, ends, data = column.buffers()
                bounds = np.frombuffer(ends, np.int64, len(column) + 1)
                starts = bounds[:-1] + (data.address - content.address)
                places += zip(starts.tolist(), np.diff(bounds).tolist(), strict=True)
    except (OSError, ValueError, pa.ArrowException):
        return []
    return places


def write_index(path: Path, batches: Iterable[Sequence[Sequence[Any]]]) -> int:
    """Write batches of rows in the order of the index's columns. Gives the file's checksum."""
    with atomic_write(path) as file, pa.ipc.new_file(file, _INDEX_SCHEMA) as writer:
        for rows in filter(None, batches):
            writer.write_batch(pa.record_batch(list(zip(*rows, strict=True)), _INDEX_SCHEMA))
    return file_checksum(path)


class PackedStore:
    """One split of a packed dataset."""

    prefix = ""

    def __init__(self, folder: Path, split: str, manifest: Manifest) -> None:
        self.odg = manifest.odg
        self.class_ids = manifest.class_ids
        self.has_picture_sizes = manifest.has_picture_sizes
        self._folder, self._split = str(folder.absolute()), split
        self._codec = Codec(self.odg.positions)
        self.list_path = path = index_path(folder, split)
        try:
            self._names, self._numbers = _read_index(path, manifest.index_checksums[split])
            for column, allowed in number_ranges(self.odg, self.class_ids).items():
                values = self._numbers[column]
                if values.min() < allowed.start or values.max() >= allowed.stop:
                    raise ValueError(f"a {column} is out of range")
        except (ValueError, pa.ArrowException) as error:
            raise DamagedFileError(f"{path}: {error}") from error
        self.labels = self._numbers["label"]

    def name(self, index: int) -> str:
        return self._names[index].as_py()

    def scaled_size(self, index: int) -> tuple[int, int]:
        return self._numbers.item(index)[1:3]

    def stored_bytes(self, index: int) -> bytes:
        _, _, _, length, _, shard, offset = self._numbers.item(index)
        with open(self._shard(shard), "rb", buffering=0) as file:  # noqa: PTH123  A Path costs 3 %.
            if not 0 <= offset <= file.seek(0, 2) - length:
                raise ValueError("the file is cut off before its end")
            file.seek(offset)
            return file.read(length)

    def read(self, index: int, window: Window) -> np.ndarray:
        _, height, width, _, checksum, shard, _ = self._numbers.item(index)
        try:
            if deflate.crc32(data := self.stored_bytes(index)) != checksum:
                raise ValueError("it fails its checksum")
            return self._codec.decode(data, self.odg.geometry.canvas(height, width), window)
        except ValueError as error:
            place = f"{self._shard(shard)}, sample {self.name(index)}"
            raise DamagedFileError(f"{place}: {error}") from error

    def _shard(self, shard: int) -> str:
        return f"{self._folder}/{shard_name(self._split, shard)}"


def _read_index(path: Path, checksum: int) -> tuple[Any, np.ndarray]:
    content = path.read_bytes()
    if deflate.crc32(content) != checksum:
        raise ValueError("it fails its checksum: it is damaged, or belongs to another dataset")
    table = pa.ipc.open_file(content).read_all()
    table.validate(full=True)
    if table.schema != _INDEX_SCHEMA:
        raise ValueError("its columns are not those of an index")
    numbers = np.empty(len(table), _NUMBERS)
    for key in _NUMBER_NAMES:
        numbers[key] = table[key].to_numpy()
    return pa.concat_arrays(table["name"].chunks), numbers
