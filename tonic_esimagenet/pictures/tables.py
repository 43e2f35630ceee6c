"""Tables of pictures' names and labels, as people save them."""

import csv
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path

from .._support.errors import DamagedFileError
from .._support.lines import open_text
from .folders import composed, is_picture_name, visible_entries
from .rows import Row, name_keys
from .splits import split_named

_NAME_HEADS = "filename file filepath path image imageid imagename id name".split()  # noqa: SIM905
_LABEL_HEADS = (
    "label", "labels", "class", "classname", "labelname", "classid", "labelid", "predictionstring",
    "category", "target",
)  # fmt: skip
_SPLIT_HEADS = ("split", "set", "subset", "dataset", "usage", "partition")
_OTHER_HEADS = ("text", "caption", "prompt", "url", "description", *_SPLIT_HEADS)
_NO_LABELS = {"", "-1", "NA", "N/A", "n/a", "nan", "NaN", "NULL", "null"}
_FIRST_LINES = 100  # which show the separator, and hold the first picture
_PICTURE_HEAD = re.compile("file|path|image|img|pic|photo")
_FORMULA_ERROR = re.compile(r"#N/A|#[A-Z/0]+[!?]")
_BOXES = re.compile(r"(?= -?\d+ -?\d+( |$))")

Line = tuple[int, list[str]]


class UnclearTableError(ValueError):
    """A table names pictures, but no column is plainly their labels."""


def find_tables(folders: Iterable[Path]) -> list[Path]:
    """The files that may label pictures. A competition's sample submission only looks so."""
    paths = (Path(e.path) for f in folders if f.is_dir() for e in visible_entries(f) if e.is_file())
    return [
        path
        for path in paths
        if not any(word in (name := path.name.lower()) for word in ("submission", "predict"))
        if name.endswith((".csv", ".tsv"))
        or (name.endswith(".txt") and ("label" in name or split_named(name)))
    ]


def read_table(
    path: Path, names: Sequence[str], known: Collection[str] = (), *, headed: bool = False
) -> list[Row]:
    """The rows of a table, or none if it is not about pictures such as `names`.

    `known` are the classes to expect. With `headed`, the header or the file must say "label".
    """
    stems, lines, above = {name_keys(name)[-1] for name in names}, _lines(path), list[str]()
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
    is_numbered = _cell(cells, name_at).isdecimal()  # as a list of the classes is too
    headed &= is_numbered or "label" not in path.name.lower()
    if not found and (headed or (len(cells) == 1 and len(above) <= 1)):
        return []
    body = [first, *(line for line in lines if line[1] != above)]  # joined tables repeat the header
    if is_numbered:
        name_at = _numbered_column(path, body, heads, stems, name_at)
    split_at = _split_column(path, body, above, [name_at, *found])
    others = [
        at
        for at, cell in enumerate(cells)
        if at not in (name_at, split_at)
        if (_cell(heads, at) not in ("", *_OTHER_HEADS) if above else cell)
    ]
    if found:
        label_at = max(found, key=lambda at: _cell(cells, at) in known)
    elif len(others) == 1:
        label_at = others[0]
    elif (
        not above
        and split_at is None
        and (known or len(others) < 2 or re.fullmatch(r"n\d{8}", cells[others[0]]))
    ):
        label_at = name_at + 1  # boxes follow, as in Tiny ImageNet
    else:
        raise UnclearTableError(
            f"{path}: no column is plainly the labels among {(above or cells)[:12]!s:.300}: "
            "head one with 'label'"
        )
    rows = []
    for number, cells in body:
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


def _numbered_column(
    path: Path, body: list[Line], heads: list[str], stems: set[str], usual: int
) -> int:
    """Where pictures have numbers for names, a row's number or a label looks like a name too."""
    named = {
        at: [_cell(cells, at).lstrip("0") or "0" for _, cells in body]
        for at in range(len(body[0][1]))
        if not heads or _cell(heads, at) not in ("", "unnamed", "index", *_LABEL_HEADS)
    }
    hits = {at: len(stems.intersection(cells)) for at, cells in named.items()}
    likely = [at for at in hits if 2 * hits[at] > max(hits.values())]
    likely = [at for at in likely if _PICTURE_HEAD.search(_cell(heads, at))] or likely
    if any(named[at] != named[likely[0]] for at in likely):
        raise UnclearTableError(
            f"{path}: columns {likely[0] + 1} and {likely[-1] + 1} may each number the pictures: "
            "head the right one with 'filename'"
        )
    return likely[0] if likely else usual


def _split_column(path: Path, body: list[Line], above: list[str], taken: list[int]) -> int | None:
    """The column that names splits. One that marks them in another way is refused."""
    unclear = None
    for at in sorted(set(range(len(above or body[0][1]))) - set(taken)):
        head, values = _cell(above, at).lower(), {_cell(cells, at).lower() for _, cells in body}
        is_headed = re.sub("[^a-z]", "", head) in _SPLIT_HEADS
        if is_headed and any(map(split_named, values)):
            return at
        if len(values) > 1:
            if all(value.isalpha() and split_named(value) for value in values):
                return at
            is_flag = split_named(head) and values <= {"0", "1", "true", "false", "yes", "no"}
            unclear = above[at] if is_flag or head in ("split", "partition") else unclear
    if unclear:
        raise UnclearTableError(
            f"{path}: its column {unclear!r} may hold the splits: write train or val in a column "
            "'split', or remove it"
        )
    return None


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
        if is_picture_name(name_keys(cells[at])[-2]):
            return at
    for at in columns:  # a column without a head is a spreadsheet's row number
        if name_keys(cells[at])[-1] in stems and (not heads or _cell(heads, at) or not any(heads)):
            return at
    return named[0] if named and set(heads) & set(_LABEL_HEADS) else None


def _label(cell: str, known: Collection[str]) -> str:
    if cell in known:
        return cell
    if match := re.match(r"n\d{8}(?= )|\d+(?=[.,]0+$)", cell):  # Kaggle's boxes; Excel's 3.0
        return match[0]
    for match in reversed(list(_BOXES.finditer(cell[:200]))):
        if (head := cell[: match.start()]) in known or head.isdecimal():
            return head
    return "" if cell in _NO_LABELS or _FORMULA_ERROR.fullmatch(cell) else cell
