"""Matplotlib figures that need no window and no global state, and saving them."""

import io
import os
from pathlib import Path

from matplotlib.figure import Figure

from .atomic import atomic_write


class NotebookFigure(Figure):
    """Shows in a notebook, though pyplot does not know of it."""

    def __init__(self, width: float, height: float) -> None:
        super().__init__((width, height), dpi=110, layout="constrained")

    def _repr_png_(self) -> bytes:
        buffer = io.BytesIO()
        self.savefig(buffer, format="png")
        return buffer.getvalue()


def save_figure(figure: Figure, path: str | os.PathLike[str]) -> None:
    """Write a PNG, or whichever format the name ends in."""
    path = Path(path).expanduser()
    with atomic_write(path) as file:
        figure.savefig(file, format=path.suffix[1:].lower() or "png")
