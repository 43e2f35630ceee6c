"""Tables for a terminal, a spreadsheet and LaTeX. In each, a user's names stay text."""

import csv
import io
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from tonic_esimagenet import atomic_write

_FORMULA_STARTS = tuple("=+-@＝＋－＠")  # noqa: RUF001
_LATEX = str.maketrans(
    {letter: f"\\{letter}" for letter in "&%$#_{}"}
    | {letter: f"{{{letter}}}" for letter in "[]*"}  # which the row before would take as its own
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "`": r"\textasciigrave{}",
        "±": r"$\pm$",
    }
)


def one_line(text: str) -> str:
    """Without line ends, a terminal's control codes, or a file name's undecodable bytes."""
    return "".join(letter if letter.isprintable() else " " for letter in text)


def as_text(rows: Sequence[Sequence[str]], names: int) -> str:
    """Aligned columns: the first `names` to the left, and the others to the right."""
    cells = [[one_line(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    formats = [f"{'<' if n < names else '>'}{width}" for n, width in enumerate(widths)]
    return "\n".join("  ".join(map(format, row, formats)).rstrip() for row in cells)


def as_csv(rows: Iterable[Sequence[Any]]) -> str:
    """Numbers in full. Text is quoted, and follows an apostrophe if it would run as a formula."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC)
    writer.writerows([_inert(c) if isinstance(c, str) else c for c in row] for row in rows)
    return text.getvalue()


def _inert(cell: str) -> str:
    cell = one_line(cell)
    return f"'{cell}" if cell.lstrip().startswith(_FORMULA_STARTS) else cell


def as_latex(rows: Sequence[Sequence[str]], names: int) -> str:
    """A `tabular` that needs no package. The first row is its head."""
    head, *body = (" & ".join(map(_escaped, row)) + r" \\" for row in rows)
    columns = "l" * names + "r" * (len(rows[0]) - names)
    lines = [rf"\begin{{tabular}}{{{columns}}}", r"\hline", head, r"\hline", *body, r"\hline"]
    return "\n".join([*lines, r"\end{tabular}", ""])


def _escaped(cell: str) -> str:
    # Twice, as the replacements of three hyphens overlap. Two would become a dash.
    return one_line(cell).translate(_LATEX).replace("--", "-{}-").replace("--", "-{}-")


def write_text(path: Path, text: str) -> None:
    with atomic_write(path.expanduser()) as file:
        file.write(text.encode())
