"""Rearranging a sample's steps. Augmentations draw a plan, which applies to frames and events."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..odg.events import STEP_US
from .frame_kernels import as_unsigned, copy_plane


class Origin(NamedTuple):
    """Where a step of the result comes from, and how far it moves after any mirroring."""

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
    unmoved = not plan.mirror and not any(any(origin[1:]) for origin in plan.origins)
    if unmoved and frames.shape[2:] == (plan.height, plan.width):
        return frames.take([origin.step for origin in plan.origins], 0)
    result = np.zeros((len(plan.origins), 2, plan.height, plan.width), frames.dtype)
    sources = as_unsigned(frames)
    for planes, (step, down, right, swap) in zip(as_unsigned(result), plan.origins, strict=True):
        for polarity in range(2):
            copy_plane(sources[step, polarity ^ swap], down, right, plan.mirror, planes[polarity])
    return result


def rearrange_events(events: np.ndarray, plan: Plan, sensor_width: int) -> np.ndarray:
    """Events that leave the sensor are dropped. Each keeps its time within its step."""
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
