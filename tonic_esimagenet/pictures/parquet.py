"""Pictures in parquet files, as the Hugging Face hub stores them."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from .._support.errors import DamagedFileError
from .files import SourceFile
from .folders import is_picture_name

_LABEL_COLUMNS = ("label", "labels", "fine_label", "cls", "class")
_ROWS_AT_ONCE = 16
_MOST_ROWS = 2**32


class ParquetPicture(SourceFile):
    """`offset` holds the row group and the row within it, and `size` is the whole group's."""

    __slots__ = ()

    def read(self) -> bytes:
        group, row = divmod(self.offset, _MOST_ROWS)
        with _reading(self.name):
            state = os.getpid(), Path(self.path).stat().st_mtime_ns
            content = _group_reader(self.path, group, state).read(row)
        if not content:
            raise DamagedFileError(f"{self.name}: its row holds no picture")
        return content

    def check_random_access(self) -> None:
        raise ValueError(
            f"{self.path}: parquet files can only be read from end to end, so make an event "
            "dataset of them first, with `es-imagenet convert`"
        )


class _GroupReader:
    """Streams a row group, so that rows in order cost one reading and its size costs no memory."""

    def __init__(self, path: str, group: int) -> None:
        self._file, self._group = _open(path), group
        self._column = _picture_column(self._file)
        self._rewind()

    def _rewind(self) -> None:
        self._batches = self._file.iter_batches(
            _ROWS_AT_ONCE, [self._group], [f"{self._column}.bytes"], use_threads=False
        )
        self._start, self._rows = 0, list[Any]()

    def read(self, row: int) -> bytes | None:
        if row < self._start:
            self._rewind()
        while row >= self._start + len(self._rows):
            self._start += len(self._rows)
            self._rows = []
            self._rows = next(self._batches).column(0).to_pylist()
        return (self._rows[row - self._start] or {}).get("bytes")


@lru_cache(maxsize=1)
def _group_reader(path: str, group: int, _state: tuple[int, int]) -> _GroupReader:
    return _GroupReader(path, group)


@contextmanager
def _reading(name: str) -> Iterator[None]:
    try:
        yield
    except (FileNotFoundError, PermissionError):
        raise
    except (pa.ArrowException, OSError, StopIteration) as error:
        _group_reader.cache_clear()
        raise DamagedFileError(f"{name}: cut off, corrupt or no parquet file ({error})") from error
    except ValueError as error:
        raise ValueError(f"{name}: {error}") from error


def _open(path: str) -> Any:
    return pq.ParquetFile(
        path, buffer_size=2**20, pre_buffer=False, page_checksum_verification=True
    )


def _picture_column(file: Any) -> str:
    found = [c.path.removesuffix(".bytes") for c in file.schema if c.path.endswith(".bytes")]
    return _the_one("of pictures", ["image"], found, file)


def _the_one(kind: str, usual: Any, found: list[str], file: Any) -> str:
    names = file.schema_arrow.names
    if chosen := [name for name in usual if name in found] or (found if len(found) == 1 else []):
        return chosen[0]
    raise ValueError(f"expected one column {kind}, as the hub writes it; found {names!s:.200}")


def _label_column(file: Any) -> tuple[str | None, list[str] | None]:
    """The column of labels, and the names that the hub's metadata gives to them."""
    schema = file.schema_arrow
    try:
        features = json.loads(schema.metadata[b"huggingface"])["info"]["features"]
        named = {key: list(map(str, f["names"])) for key, f in features.items() if "names" in f}
    except (TypeError, KeyError, ValueError, AttributeError):
        named = {}
    found = [name for name in schema.names if name in named or name in _LABEL_COLUMNS]
    column = _the_one("of labels", _LABEL_COLUMNS, found, file) if found else None
    return column, named.get(column or "")


def parquet_class_names(shard: SourceFile) -> list[str] | None:
    with _reading(shard.name), _open(shard.path) as file:
        return _label_column(file)[1]


def parquet_pictures(shard: SourceFile) -> Iterator[tuple[SourceFile, str]]:
    """Each row's picture and label, which is "" for none. No picture is read for this."""
    with _reading(shard.name), _open(shard.path) as file:
        pictures, (labels, _), number = _picture_column(file), _label_column(file), 0
        columns = [f"{pictures}.path", *filter(None, [labels])]
        for group in range(file.num_row_groups):
            size = file.metadata.row_group(group).total_byte_size
            table = file.read_row_group(group, columns, use_threads=False)
            for row, cells in enumerate(table.to_pylist()):
                name = ((cells.get(pictures) or {}).get("path") or "").rpartition("/")[2]
                name = name if is_picture_name(name) else f"{number}.png"  # its content decides
                label = cells.get(labels)
                if not isinstance(label, int | str | None):
                    raise ValueError(f"expected one class in each row; found {label!r:.80}")
                place = shard.path, group * _MOST_ROWS + row, size
                label = "" if label in (None, -1) else str(label)
                yield ParquetPicture(f"{shard.name}/{name}", *place), label
                number += 1
