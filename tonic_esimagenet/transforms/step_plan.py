"""Rearranging a sample's time steps. Augmentations draw a plan, for frames and events alike."""

from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from ..odg.events import STEP_US
from .frame_kernels import as_unsigned, move_planes


class Origin(NamedTuple):
    """Where a time step of the result comes from, and how far it moves after any mirroring."""

    step: int
    down: int = 0
    right: int = 0
    swap_polarity: bool = False


class Plan(NamedTuple):
    origins: Sequence[Origin]
    height: int
    width: int
    mirror: bool = False  # left to right


def rearrange_frames(frames: np.ndarray, plan: Plan) -> np.ndarray:
    result = np.empty((len(plan.origins), 2, plan.height, plan.width), frames.dtype)
    origins = np.array([*chain(*plan.origins)]).reshape(-1, 4)
    move_planes(as_unsigned(frames), origins, plan.mirror, as_unsigned(result))
    return result


def rearrange_events(events: np.ndarray, plan: Plan, sensor_width: int) -> np.ndarray:
    """Events that leave the sensor are dropped. Each keeps its time within its time step."""
    steps, parts = events["t"] // STEP_US, []
    for position, (step, down, right, swap) in enumerate(plan.origins):
        part = events.compress(steps == step)
        x, y = part["x"].astype(np.int64), part["y"].astype(np.int64) + down
        x = (sensor_width - 1 - x if plan.mirror else x) + right
        inside = (x >= 0) & (x < plan.width) & (y >= 0) & (y < plan.height)
        part = part.compress(inside)
        part["x"], part["y"] = x[inside], y[inside]
        part["t"] = part["t"] % STEP_US + position * STEP_US
        if swap:
            part["p"] = 1 - part["p"]
        parts.append(part)
    return np.concatenate(parts)
