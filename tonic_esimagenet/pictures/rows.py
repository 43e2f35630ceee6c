"""A table's lines, and which picture each of them means."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from .._support.errors import DamagedFileError
from .folders import composed

# A spreadsheet drops the zeros before a number, so they count as little as the extension does.
_OPTIONAL = re.compile(r"\.[a-z]{3,4}$|^0+(?=\d+(\.[a-z]{3,4})?$)")


class Row(NamedTuple):
    path: Path
    line: int
    name: str
    label: str  # "" for none
    split: str | None

    @property
    def place(self) -> str:
        return f"{self.path}, line {self.line}"


def name_keys(name: str) -> list[str]:
    """Ever shorter ends of a path, with and without the extension."""
    parts = " ".join(composed(name).lower().replace("\\", "/").split()).split("/")
    ends = ["/".join(parts[start:]) for start in range(max(len(parts) - 3, 0), len(parts))]
    return [key for end in ends for key in (end, _OPTIONAL.sub("", end))]


def match_rows(rows: Sequence[Row], names: Sequence[str]) -> list[Row | None]:
    """For each picture, the row whose name ends most like its path."""
    first: dict[str, Row] = {}
    rivals: dict[str, Row] = {}
    for row in rows:
        if not (row.name and row.label) or re.fullmatch(r"-?\d+[.,]\d+", row.label):
            raise DamagedFileError(
                f"{row.place}: expected a name and a class; found {row.name[:80]!r} and "
                f"{row.label[:80]!r}. Fill it in, or remove the line"
            )
        for key in name_keys(row.name):
            if (earlier := first.setdefault(key, row)).label != row.label:
                if earlier.name == row.name:
                    raise _second_class(row)
                rivals[key] = row
    keys = [next((key for key in name_keys(name) if key in first), "") for name in names]
    for key in keys:
        if key in rivals:
            raise _second_class(rivals[key])
    found = [(first.get(key), composed(name)) for key, name in zip(keys, names, strict=True)]
    exact = {row for row, name in found if row and name.endswith(row.name)}  # a.jpg, not A.png
    return [r if r and (r not in exact or name.endswith(r.name)) else None for r, name in found]


def _second_class(row: Row) -> DamagedFileError:
    return DamagedFileError(f"{row.place}: a second class for {row.name[:80]}")
