"""Figures with a named row for each class, layer or network."""

from collections.abc import Sequence
from typing import Any

from tonic_esimagenet.plots import as_label

MOST_NAMES = 60  # that a page's height holds


def rows_height(rows: int) -> float:
    """The inches of a figure with this many named rows."""
    return 0.9 + 0.14 * min(max(rows, 4), MOST_NAMES)


def layer_label(name: str) -> str:
    """A `Sequential` only numbers its layers, and a bare number would pass for a value."""
    return f"layer {name}" if name.isdigit() else name


def name_rows(axes: Any, names: Sequence[Any], most: int = MOST_NAMES) -> None:
    """Name the rows from the top down: every one, or every so many if there are over `most`."""
    rows = range(0, len(names), -(-len(names) // most) or 1)
    axes.set_yticks(rows, [as_label(names[row]) for row in rows], fontsize=7)
    axes.set_ylim(len(names) - 0.5, -0.5)
    axes.tick_params("y", length=0)
