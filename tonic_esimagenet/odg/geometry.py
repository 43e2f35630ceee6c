"""Where a picture lies on the sensor.

A scaled picture at path position (r, c) has its corner at row r and column c of the *canvas*.
Stored events have canvas coordinates. The sensor is a window on the canvas that centres the
picture, so it depends on the picture's scaled size.
"""

import operator
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from .paths import Positions

MAX_SENSOR_SIDE = 4096

_RELEASE_SENSOR_SIDE = 224
_RELEASE_PICTURE_SIDE = 254
_RELEASE_BORDER = 16


class Window(NamedTuple):
    """A rectangle of the canvas."""

    top: int
    left: int
    height: int
    width: int


_RELEASE_KEPT = Window(17, 17, 223, 223)


class Geometry:
    """The release's geometry (`size` is None), or a whole picture on a (width, height) sensor."""

    def __init__(self, size: int | Sequence[int] | None, path: Positions) -> None:
        self.is_release = size is None
        self.width, self.height = sensor_sides(_RELEASE_SENSOR_SIDE if size is None else size)
        # Along each axis, events lie from `_first` up to `_overhang` past the picture's length.
        axes = [list(pairwise(axis)) for axis in zip(*path, strict=True)]
        self._first = [min(map(max, moves)) for moves in axes]
        self._overhang = [max(map(min, moves)) for moves in axes]
        self._margins = [max(b - a, 0) for a, b in zip(self._first, self._overhang, strict=True)]
        if self.is_release:
            self.largest_picture = (_RELEASE_PICTURE_SIDE, _RELEASE_PICTURE_SIDE)
        else:
            self.largest_picture = (self.height - self._margins[0], self.width - self._margins[1])
        if min(self.largest_picture) < 1:
            raise ValueError(f"the path moves further than a {self.width}×{self.height} sensor")

    def scaled_size(self, height: int, width: int) -> tuple[int, int]:
        """The (height, width) to which a picture is scaled."""
        most_rows, most_columns = self.largest_picture
        if height * most_columns > width * most_rows:
            return most_rows, max(width * most_rows // height, 1)
        return max(height * most_columns // width, 1), most_columns

    def canvas(self, height: int, width: int) -> Window:
        """The window from the origin that holds every event of a picture of this scaled size."""
        return Window(0, 0, height + self._overhang[0], width + self._overhang[1])

    def kept(self, height: int, width: int) -> Window:
        """The window outside which events are dropped. Only the release drops any."""
        return _RELEASE_KEPT if self.is_release else self.canvas(height, width)

    def sensor(self, height: int, width: int) -> Window:
        """The window that the sensor sees of a picture of this scaled size."""
        top, left = (_RELEASE_BORDER, _RELEASE_BORDER) if self.is_release else self._first
        most_rows, most_columns = self.largest_picture
        return Window(
            top - (most_rows - height) // 2,
            left - (most_columns - width) // 2,
            self.height,
            self.width,
        )


def sensor_sides(size: int | Sequence[int]) -> tuple[int, int]:
    try:
        sides = list(size) if hasattr(size, "__len__") else [size, size]  # type: ignore[arg-type]
        if len(sides) == 3 and sides[2] == 2:  # a Tonic sensor_size
            sides.pop()
        width, height = map(operator.index, sides)
    except (TypeError, ValueError):
        raise ValueError(f"size is a whole number or (width, height), not {size!r}") from None
    if not (1 <= width <= MAX_SENSOR_SIDE and 1 <= height <= MAX_SENSOR_SIDE):
        raise ValueError(f"a sensor's sides are 1 to {MAX_SENSOR_SIDE} pixels, not {size!r}")
    return width, height
