"""Omnidirectional Discrete Gradient: move a picture along a path and report what changes."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np
from PIL import Image

from .brightness import brightness, smooth_colours
from .events import Output, check_output, frames_to_events
from .geometry import Geometry, Window
from .paths import PathLike, Positions, resolve_path
from .pixel_kernels import fire
from .pixels import MID_GREY, Picture

MAX_FRAME_BYTES = 2**30
_WHITE_OF_14_BITS = 63  # of 255, in a 16-bit file


def quiet_levels(threshold: float) -> int:
    """The largest change, of 255 levels, that gives no event."""
    return math.floor(threshold * 255 + 1e-9)  # so that 0.2 means exactly 51 levels


@dataclass(frozen=True)
class ODG:
    """Turns a picture into events, or into uint8 frames (T, 2, H, W) with channel 1 = ON.

    Args:
        size: None for the release's 224×224 geometry. A side or (width, height) fits the whole
            picture into that sensor, centred.
        threshold: an event needs a change in brightness (0..1) strictly beyond this.
        path: "odg", "rcls", "saccade", or the picture's (row, column) positions.
        output: "events" or "frames".
    """

    size: int | Sequence[int] | None = None
    threshold: float = 0.18
    path: PathLike = "odg"
    output: Output = "events"
    positions: Positions = field(init=False, repr=False, compare=False)
    geometry: Geometry = field(init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        check_output(self.output)
        if not (isinstance(self.threshold, Real) and 0 <= self.threshold < 1):
            raise ValueError(
                f"threshold is a share of full brightness, from 0 to below 1: {self.threshold!r}"
            )
        positions = resolve_path(self.path)
        geometry = Geometry(self.size, positions)
        object.__setattr__(self, "positions", positions)
        object.__setattr__(self, "geometry", geometry)
        # Immutable copies keep the transform hashable, and apart from its caller's lists.
        if not isinstance(self.path, str):
            object.__setattr__(self, "path", positions)
        if hasattr(self.size, "__len__"):
            object.__setattr__(self, "size", (geometry.width, geometry.height))
        if self.steps * math.prod(self.sensor_size) > MAX_FRAME_BYTES:
            raise ValueError(f"{self.steps} time steps at size {self.size} pass 1 GiB a sample")

    @property
    def sensor_size(self) -> tuple[int, int, int]:
        """(width, height, 2), as Tonic's transforms take it."""
        return self.geometry.width, self.geometry.height, 2

    @property
    def steps(self) -> int:
        return len(self.positions) - 1

    @property
    def settings(self) -> dict[str, Any]:
        """What decides the events, in one spelling, as JSON values that `ODG(**settings)` takes."""
        return {
            "size": None if self.size is None else list(self.sensor_size[:2]),
            "threshold": float(self.threshold),
            "path": [list(position) for position in self.positions],
        }

    def check_settings(self, wanted: Mapping[str, Any], name: str) -> None:
        """Refuse the events called `name`, made by this ODG, if `wanted` asks for other values."""
        for key, value in ODG(**self.settings | dict(wanted)).settings.items():
            if value != self.settings[key]:
                made, needed = (
                    "as released" if v is None else v for v in (self.settings[key], value)
                )
                raise ValueError(f"{name} was made with {key} {made}, not {key} {needed}")

    def check_range(self, pictures: Iterable[Picture], name: str) -> None:
        """Refuse pictures so dim that only a change of over half their range passes the threshold.

        They give a few events, so no count shows it. The first bright picture ends the check.
        """
        brightest = 0
        for picture in pictures:
            if (
                brightest := max(brightest, int(self.brightness(picture).max()))
            ) > _WHITE_OF_14_BITS:
                return
        if brightest / 2 < quiet_levels(self.threshold) < brightest:
            raise ValueError(
                f"{name}: the pictures reach only {brightest / 255:.0%} of full brightness, as "
                "14-bit data in 16-bit files does, so most edges give no events. Scale their "
                f"values to the full range, or lower the threshold to {0.18 * brightest / 255:.2g}"
            )

    def __call__(self, picture: Picture) -> np.ndarray:
        value = self.brightness(picture)
        frames = self.render(value, self.geometry.sensor(*value.shape))
        return frames if self.output == "frames" else frames_to_events(frames)

    def brightness(self, picture: Picture) -> np.ndarray:
        """The scaled uint8 (height, width) picture that is moved along the path."""
        return brightness(picture, self.geometry)

    def colours(self, picture: Picture) -> np.ndarray:
        """uint8 (3, H, W): what the sensor sees from mid-path, scaled bicubically, on mid-grey."""
        image = smooth_colours(picture, self.geometry)
        sensor = self.geometry.sensor(image.height, image.width)
        down, right = (max(axis) // 2 for axis in zip(*self.positions, strict=True))
        seen = Image.new("RGB", (sensor.width, sensor.height), (MID_GREY,) * 3)
        seen.paste(image, (right - sensor.left, down - sensor.top))
        return np.stack([np.asarray(band) for band in seen.split()])

    def render(self, value: np.ndarray, window: Window) -> np.ndarray:
        """The frames that a window of the canvas sees of a result of `brightness`."""
        frames = np.zeros((self.steps, 2, window.height, window.width), np.uint8)
        kept = tuple(self.geometry.kept(*value.shape))
        quiet = quiet_levels(self.threshold)
        fire(value, self.path_array, quiet, kept, window.top, window.left, frames)
        return frames

    @cached_property
    def path_array(self) -> np.ndarray:
        return np.array(self.positions, np.int64)
