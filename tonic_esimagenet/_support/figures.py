"""The look of every figure: sized for a page, with no window and no global state."""

import io
import os
from pathlib import Path
from typing import Any

from matplotlib import cycler, rc_context  # type: ignore[attr-defined]
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from .atomic import atomic_write

# Okabe and Ito's colours, which are told apart with any colour vision.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
_LOOK: Any = {
    "axes.prop_cycle": cycler(color=COLOURS),
    "axes.linewidth": 0.6,
    "axes.titlesize": "medium",
    "font.size": 8,
    "legend.frameon": False,
    "lines.linewidth": 1.3,
    "lines.markersize": 3.5,
    "text.parse_math": True,
    "text.usetex": False,
    "savefig.dpi": 300,
    "pdf.fonttype": 42,  # TrueType: publishers refuse the default, Type 3
    "ps.fonttype": 42,
}


def figure_style() -> Any:
    """The figures' fonts and colours, as a context or a decorator."""
    return rc_context(_LOOK)


class NotebookFigure(Figure):
    """Keeps its look however it is saved, and shows in a notebook though pyplot knows it not."""

    def __init__(self, width: float, height: float) -> None:
        super().__init__((width, height), dpi=150, layout="constrained")

    @figure_style()
    def savefig(self, *arguments: Any, **options: Any) -> None:
        super().savefig(*arguments, **options)

    def _repr_png_(self) -> bytes:
        buffer = io.BytesIO()
        self.savefig(buffer, format="png", dpi="figure")
        return buffer.getvalue()


def as_label(name: object, longest: int = 28) -> str:
    """A user's name as matplotlib shows it letter for letter, less its middle if it is long."""
    text = "".join(letter if letter.isprintable() else " " for letter in str(name))
    if len(text) > longest:
        text = f"{text[: longest // 2]}…{text[1 - longest // 2 :]}"
    return text.replace("$", r"\$")


def show_shares(axis: Any) -> None:
    """Ticks in per cent."""
    axis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    axis.set_major_formatter(lambda share, _: f"{round(100 * share, 8):g}%")


def show_counts(axis: Any) -> None:
    """Ticks at whole numbers alone."""
    axis.set_major_locator(MaxNLocator(8, integer=True, min_n_ticks=1, steps=[1, 2, 5, 10]))


def save_figure(figure: Figure, path: str | os.PathLike[str]) -> None:
    """Write a PNG, or whichever format the name ends in."""
    path = Path(path).expanduser()
    with atomic_write(path) as file, figure_style():
        figure.savefig(file, format=path.suffix[1:].lower() or "png")
