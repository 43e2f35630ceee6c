"""Which of a picture's pixels are looked at: all over it, or only in a crop."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from .geometry import Geometry
from .pixels import Picture

Span = tuple[float, float, int]  # along one axis: where it starts, its length, and its samples


@dataclass(frozen=True)
class Crop:
    """A part of a picture of any size. See `RandomResizedCrop` for `fill`."""

    height: float = 1  # as shares of the whole
    width: float = 1
    down: float = 0  # as shares of the room that is left
    right: float = 0
    fill: bool = False
    mirror: bool = False

    def spans(self, size: tuple[int, int], scaled: tuple[int, int]) -> tuple[Span, Span]:
        """The rows and columns of a picture of `size` that are scaled to (height, width)."""
        zoom = min(size[0] / scaled[0], size[1] / scaled[1])
        whole = (zoom * scaled[0], zoom * scaled[1]) if self.fill else size
        height, width = min(self.height * whole[0], size[0]), min(self.width * whole[1], size[1])
        top, left = self.down * (size[0] - height), self.right * (size[1] - width)
        return (top, height, scaled[0]), (left, width, scaled[1])

    def spans_on(self, geometry: Geometry, height: int, width: int) -> tuple[Span, Span]:
        if height == 0 or width == 0:
            raise ValueError(f"the picture is empty: {width}×{height} pixels")
        scaled = geometry.largest_picture if self.fill else geometry.scaled_size(height, width)
        return self.spans((height, width), scaled)

    def grid(self, geometry: Geometry, height: int, width: int) -> tuple[np.ndarray, np.ndarray]:
        """The uint32 rows and columns to sample. They must not be changed."""
        rows, columns = self.spans_on(geometry, height, width)
        return _nearest(*rows, height, False), _nearest(*columns, width, self.mirror)


@dataclass(frozen=True)
class CroppedPicture:
    """A picture of which `ODG` is to look at a part. No pixel has been copied."""

    picture: Picture
    crop: Crop


_WHOLE = Crop()


def picture_and_crop(picture: Picture) -> tuple[Picture, Crop]:
    if isinstance(picture, CroppedPicture):
        return picture.picture, picture.crop
    return picture, _WHOLE


@lru_cache(maxsize=4096)
def _nearest(start: float, length: float, count: int, end: int, backwards: bool) -> np.ndarray:
    """The source index of each sample. The release was made with this float32 arithmetic."""
    scale = np.float32(length) / np.float32(count)
    places = np.arange(count, dtype=np.float32) * scale + np.float32(start)
    return np.minimum((places[::-1] if backwards else places).astype(np.uint32), np.uint32(end - 1))
