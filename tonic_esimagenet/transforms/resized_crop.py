"""The random resized crop: of a picture before ODG, or as nearly as may be of stored events."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..odg.events import check_frames, events_to_frames, frames_to_events
from ..odg.geometry import sensor_sides
from ..odg.paths import PathLike, resolve_path
from ..odg.sampling import Crop, CroppedPicture
from .augment import Augmentation, RandomFlip, check_path_length
from .frame_kernels import as_unsigned, gather_pixels


@dataclass(frozen=True)
class RandomResizedCrop(Augmentation):
    """Shows `ODG` a random part of a picture. It only moves ODG's sampling grid, so it comes last.

    Frames and events are enlarged instead, by nearest pixel, which also widens their edges.

    Args:
        scale: the least and the greatest share of the area.
        ratio: the same for how much wider than high a crop is, beside the shape it is scaled to.
        fill: the crop fills the sensor, and `scale` is of the largest such crop. False keeps the
            picture's own shape and borders, so that a mild crop loses little of a long picture.
        mirror: mirror half of the crops, left to right.
        path, size: for frames and events only. The path that made them, or None for a camera's,
            and the result's side or (width, height), if not their own.
    """

    scale: tuple[float, float] = (0.25, 1.0)
    ratio: tuple[float, float] = (3 / 4, 4 / 3)
    fill: bool = True
    mirror: bool = False
    path: PathLike | None = "odg"
    size: int | tuple[int, int] | None = None

    def __post_init__(self) -> None:
        for name, limits, most in (("scale", self.scale, 1), ("ratio", self.ratio, 100)):
            if np.shape(limits) != (2,) or not 0 < limits[0] <= limits[1] <= most:
                raise ValueError(f"{name} is (least, greatest), above 0 and up to {most}: {limits}")
        if self.size is not None:
            sensor_sides(self.size)

    def __call__(self, sample: Any, rng: np.random.Generator | None = None) -> Any:
        rng = rng or self._stream()
        area, shape, down, right, side = rng.random(5).tolist()
        area = self.scale[0] + area * (self.scale[1] - self.scale[0])
        ratio = self.ratio[0] * (self.ratio[1] / self.ratio[0]) ** shape
        height, width = math.sqrt(area / ratio), math.sqrt(area * ratio)
        crop = Crop(height, width, down, right, self.fill, self.mirror and side < 0.5)
        if isinstance(sample, np.ndarray) and sample.dtype.names:
            frames = events_to_frames(sample, self.steps, *self._checked_sides(sample))
            return frames_to_events(self._enlarged(frames, crop, rng))
        if getattr(sample, "ndim", 0) == 4:
            return self._enlarged(np.asarray(sample), crop, rng)
        return CroppedPicture(sample, crop)

    def _enlarged(self, frames: np.ndarray, crop: Crop, rng: np.random.Generator) -> np.ndarray:
        if crop.mirror:
            frames = RandomFlip(1, self.path)(frames, rng)
        steps, _, height, width = check_frames(frames).shape
        scaled = (height, width) if self.size is None else sensor_sides(self.size)[::-1]
        # Each time step is enlarged about its own place on the path, so that they still line up.
        places = np.zeros((steps, 2))
        if self.path is not None:
            positions = np.array(resolve_path(self.path))
            check_path_length(len(positions) - 1, steps)
            places = (positions[1:] + positions[:-1] - positions.max(0)) / 2
        rows, columns = (
            np.floor(start + (np.arange(count) + 0.5 - place) * length / count + place).astype(int)
            for (start, length, count), place in zip(
                crop.spans((height, width), scaled), places.T[..., None], strict=True
            )
        )
        result = np.zeros((steps, 2, *scaled), frames.dtype)
        gather_pixels(as_unsigned(frames), rows, columns, as_unsigned(result))
        return result
