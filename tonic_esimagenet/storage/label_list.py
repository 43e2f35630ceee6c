"""Label lists: a line for each sample, with its file name and then whole numbers."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from .._support.errors import DamagedFileError
from .._support.lines import read_lines


@dataclass(frozen=True)
class LabelList:
    """The names share one buffer: forked workers would each copy a million string objects."""

    names: bytes
    name_starts: np.ndarray
    numbers: np.ndarray  # int32 (samples, columns)

    def name(self, index: int) -> str:
        return self.names[self.name_starts[index] : self.name_starts[index + 1] - 1].decode()


class ListedStore:
    """What the layouts share that have a label list, and beside it a file for each sample."""

    def __init__(self, list_path: Path, split: str, columns: Mapping[str, range]) -> None:
        self.list_path = list_path
        self.prefix = f"{list_path.with_name(split).absolute()}/"
        self._list = read_label_list(list_path, columns)
        self.labels = self._list.numbers[:, 0]

    def name(self, index: int) -> str:
        """Lists in circulation say .npy although the files are .npz."""
        name = self._list.name(index)
        return f"{self.prefix}{name[:-4] if name.lower().endswith(('.npy', '.npz')) else name}.npz"

    def stored_bytes(self, index: int) -> bytes:
        return Path(self.name(index)).read_bytes()


def read_label_list(path: Path, columns: Mapping[str, range]) -> LabelList:
    """Read lines of a name and one number for each of `columns`, within that column's range."""
    names, starts, numbers = [], [np.zeros(1, np.int64)], []
    lines_read = name_bytes = 0
    for lines in read_lines(path):
        try:
            table = _parse(lines, columns)
        except ValueError:
            raise _first_bad_line(path, lines, lines_read, columns) from None
        lines_read += len(lines)
        names.append("\n".join([*table["name"], ""]).encode())
        starts.append(np.flatnonzero(np.frombuffer(names[-1], "S1") == b"\n") + name_bytes + 1)
        name_bytes += len(names[-1])
        numbers.append(table["numbers"].copy())
    if not name_bytes:
        raise DamagedFileError(f"{path}: the list is empty")
    return LabelList(b"".join(names), np.concatenate(starts), np.concatenate(numbers))


def _parse(lines: list[str], columns: Mapping[str, range]) -> np.ndarray:
    dtype = np.dtype([("name", object), ("numbers", np.int32, (len(columns),))])
    if not any(map(str.strip, lines)):
        return np.empty(0, dtype)
    try:
        table = np.loadtxt(lines, dtype, comments=None, ndmin=1)
    except ValueError:
        raise ValueError(f"expected a name and then whole numbers: {', '.join(columns)}") from None
    for (column, allowed), values in zip(columns.items(), table["numbers"].T, strict=True):
        if values.min() < allowed.start or values.max() >= allowed.stop:
            raise ValueError(f"the {column} must be {allowed.start} to {allowed.stop - 1}")
    return table


def _first_bad_line(
    path: Path, lines: list[str], lines_before: int, columns: Mapping[str, range]
) -> DamagedFileError:
    for number, line in enumerate(lines, lines_before + 1):
        try:
            _parse([line], columns)
        except ValueError as error:
            return DamagedFileError(f"{path}, line {number}: {error}; found {line[:80]!r}")
    return DamagedFileError(f"{path}: unreadable after line {lines_before}")
