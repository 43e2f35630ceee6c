"""The Tonic-style transform from events to frames."""

from dataclasses import dataclass

import numpy as np

from ..odg.events import check_frames, events_to_frames
from ..odg.paths import RELEASE_STEPS
from ..odg.transform import ODG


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


def as_frames(sample: np.ndarray, odg: ODG) -> np.ndarray:
    """Frames from either form of a sample that `odg` made."""
    sample = np.asarray(sample)
    return (
        ToStepFrames(odg.sensor_size, odg.steps)(sample)
        if sample.dtype.names
        else check_frames(sample)
    )
