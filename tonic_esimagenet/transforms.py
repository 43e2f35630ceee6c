"""Tonic-style transforms from events to frames, and from frames back to a picture."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .events import check_frames, events_to_frames
from .paths import RELEASE_STEPS, PathLike, Positions, resolve_path


@dataclass(frozen=True)
class ToStepFrames:
    """Counts events into uint8 frames (steps, 2, H, W), each in the frame `t // STEP_US`.

    Unlike Tonic's `ToFrame(n_time_bins=...)` it loses no event and keeps empty steps in place.
    """

    sensor_size: tuple[int, int, int] = (224, 224, 2)
    steps: int = RELEASE_STEPS

    def __post_init__(self) -> None:
        if np.shape(self.sensor_size) != (3,) or self.sensor_size[2] != 2:
            raise ValueError(f"sensor_size is (width, height, 2), not {self.sensor_size!r}")
        if min(self.steps, *self.sensor_size) < 1:
            raise ValueError(f"sensor_size and steps must be positive: {self!r}")

    def __call__(self, events: np.ndarray) -> np.ndarray:
        width, height, _ = self.sensor_size
        return events_to_frames(events, self.steps, height, width)


@dataclass(frozen=True)
class EdgeIntegral:
    """The paper's reconstruction: each step's ON minus OFF, moved back along the path, summed.

    Takes frames (T, 2, H, W) that were made with `path`, and gives int8 (1, H, W).
    """

    path: PathLike = "odg"

    def __post_init__(self) -> None:
        resolve_path(self.path)

    @cached_property
    def _positions(self) -> Positions:
        return resolve_path(self.path)

    def __call__(self, frames: np.ndarray) -> np.ndarray:
        frames = check_frames(frames, len(self._positions) - 1)
        height, width = frames.shape[2:]
        reach_down, reach_right = map(max, zip(*self._positions, strict=True))
        changes = np.subtract(frames[:, 1], frames[:, 0], dtype=np.int16, casting="unsafe")
        total = np.zeros((height + reach_down, width + reach_right), np.int16)
        for change, (row, column) in zip(changes, self._positions[1:], strict=True):
            total[reach_down - row :, reach_right - column :][:height, :width] += change
        # The result shows the picture as it lies in the middle of its path.
        middle = total[(reach_down + 1) // 2 :, (reach_right + 1) // 2 :][None, :height, :width]
        return middle.clip(-128, 127).astype(np.int8)
