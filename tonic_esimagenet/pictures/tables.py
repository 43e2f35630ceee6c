"""Tables of pictures' names and labels, as people save them."""

import csv
import re
from collections.abc import Collection, Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

from .._support.errors import DamagedFileError
from .._support.lines import open_text
from .folders import composed, is_picture_name
from .splits import split_named

_NAME_HEADS = (
    "filename",
    "file",
    "filepath",
    "path",
    "image",
    "imageid",
    "imagename",
    "id",
    "name",
)
_LABEL_HEADS = (
    "label", "labels", "class", "classname", "labelname", "classid", "labelid", "predictionstring",
    "category", "target",
)  # fmt: skip
_SPLIT_HEADS = ("split", "set", "subset", "dataset", "usage", "partition")
_OTHER_HEADS = ("text", "caption", "prompt", "url", "description", *_SPLIT_HEADS)
_NO_LABELS = {"", "-1", "NA", "N/A", "n/a", "#N/A", "nan", "NaN", "NULL", "null"}
_FIRST_LINES = 100  # which show the separator, and hold the first picture
_EXTENSION = re.compile(r"\.[a-z]{3,4}$")
_BOXES = re.compile(r"(?= -?\d+ -?\d+( |$))")

Line = tuple[int, list[str]]


class UnclearTableError(ValueError):
    """A table names pictures, but no column is plainly their labels."""


class Row(NamedTuple):
    path: Path
    line: int
    name: str
    label: str  # "" for none
    split: str | None

    @property
    def place(self) -> str:
        return f"{self.path}, line {self.line}"


def read_table(
    path: Path, names: Sequence[str], known: Collection[str] = (), *, headed: bool = False
) -> list[Row]:
    """The rows of a table, or none if it is not about pictures such as `names`.

    `known` are the classes to expect. With `headed`, only a column headed as labels counts.
    """
    stems, lines, above = {_keys(name)[-1] for name in names}, _lines(path), list[str]()
    for first in islice(lines, _FIRST_LINES):
        heads = [re.sub("[^a-z]", "", cell.lower()) for cell in above]
        if (name_at := _name_column(first[1], heads, stems)) is not None:
            break
        above = first[1]
    else:
        return []
    cells = first[1]
    if sum(map(bool, above)) < 2 and not set(heads) & {*_NAME_HEADS, *_LABEL_HEADS}:
        above = heads = []  # a title, and no header
    found = [heads.index(head) for head in _LABEL_HEADS if head in heads]
    others = [
        at
        for at, cell in enumerate(cells)
        if at != name_at and (_cell(heads, at) not in ("", *_OTHER_HEADS) if above else cell)
    ]
    if found:
        label_at = max(found, key=lambda at: _cell(cells, at) in known)
    elif headed or (len(cells) == 1 and len(above) <= 1):
        return []
    elif len(others) == 1:
        label_at = others[0]
    elif not above and (known or len(others) < 2 or re.fullmatch(r"n\d{8}", cells[others[0]])):
        label_at = name_at + 1  # boxes follow, as in Tiny ImageNet
    else:
        raise UnclearTableError(
            f"{path}: no column is plainly the labels among {(above or cells)[:12]!s:.300}: "
            "head one with 'label'"
        )
    split_at = next((heads.index(head) for head in _SPLIT_HEADS if head in heads), None)
    if split_at is not None and not split_named(_cell(cells, split_at)):
        split_at = None
    rows = []
    for number, cells in chain([first], lines):
        if cells != above:  # tables that were joined repeat their header
            if above and any(cells[len(above) :]) and label_at == len(above) - 1:
                raise DamagedFileError(
                    f"{path}, line {number}: more cells than the header has; quote a name or "
                    "class that holds the separator"
                )
            split = None if split_at is None else split_named(_cell(cells, split_at)) or "other"
            label = _label(_cell(cells, label_at), known)
            rows.append(Row(path, number, _cell(cells, name_at), label, split))
            if "\n" in rows[-1].name + label:
                raise DamagedFileError(f"{rows[-1].place}: a quote before it is not closed")
    return rows


def _lines(path: Path) -> Iterator[Line]:
    """Each line that is not empty, as cells."""
    with open_text(path) as file:
        sample = [line for line in islice(file, _FIRST_LINES) if line.strip(" \t\n,;")]
        file.seek(0)
        shown = {mark: sum(mark in line.rstrip("\n") for line in sample) for mark in "\t;,"}
        mark = max(shown, key=shown.__getitem__)
        is_plain = 2 * shown[mark] <= len(sample)  # only spaces part its cells
        reader = csv.reader(file, delimiter="\t" if is_plain else mark, skipinitialspace=True)
        try:
            for row in reader:
                cells = [composed(cell).strip() for cell in row]
                if any(cells):
                    yield reader.line_num, _by_spaces(" ".join(cells)) if is_plain else cells
        except csv.Error as error:
            raise DamagedFileError(f"{path}, line {reader.line_num}: {error}") from error


def _by_spaces(line: str) -> list[str]:
    """A name with spaces in it reaches up to its extension, and the label to the line's end."""
    words = line.split()
    end = next((n for n, word in enumerate(words, 1) if is_picture_name(word.strip('"'))), 1)
    return [" ".join(part).strip('"') for part in (words[:end], words[end:]) if part]


def _cell(cells: list[str], at: int) -> str:
    return cells[at] if at < len(cells) else ""


def _name_column(cells: list[str], heads: list[str], stems: set[str]) -> int | None:
    """Where a line names a picture, if it does."""
    named = [heads.index(head) for head in _NAME_HEADS if head in heads]
    columns = [at for at in (*named, *range(len(cells))) if _cell(cells, at)]
    for at in columns:
        if is_picture_name(_keys(cells[at])[-2]):
            return at
    for at in columns:  # a column without a head is a spreadsheet's row number
        if _keys(cells[at])[-1] in stems and (not heads or _cell(heads, at) or not any(heads)):
            return at
    return named[0] if named and set(heads) & set(_LABEL_HEADS) else None


def _label(cell: str, known: Collection[str]) -> str:
    if cell in known:
        return cell
    if match := re.match(
        r"n\d{8}(?= )|\d+(?=[.,]0+$)", cell
    ):  # Kaggle's boxes; a spreadsheet's 3.0
        return match[0]
    for match in reversed(list(_BOXES.finditer(cell[:200]))):
        if (head := cell[: match.start()]) in known or head.isdecimal():
            return head
    return "" if cell in _NO_LABELS else cell


def _keys(name: str) -> list[str]:
    """Ever shorter ends of a path, with and without the extension."""
    parts = " ".join(composed(name).lower().replace("\\", "/").split()).split("/")
    ends = ["/".join(parts[start:]) for start in range(max(len(parts) - 3, 0), len(parts))]
    return [key for end in ends for key in (end, _EXTENSION.sub("", end))]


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
        for key in _keys(row.name):
            if (earlier := first.setdefault(key, row)).label != row.label:
                if earlier.name == row.name:
                    raise _second_class(row)
                rivals[key] = row
    keys = [next((key for key in _keys(name) if key in first), "") for name in names]
    for key in keys:
        if key in rivals:
            raise _second_class(rivals[key])
    return [first.get(key) for key in keys]


def _second_class(row: Row) -> DamagedFileError:
    return DamagedFileError(f"{row.place}: a second class for {row.name[:80]}")
