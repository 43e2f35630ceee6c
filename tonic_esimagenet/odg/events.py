"""The two forms of a sample, events and frames, and the ways between them."""

from collections.abc import Iterable
from typing import Any, Literal

import numpy as np

from .event_kernels import ALL_VALID, STEP_US, count_events, list_events, pack_planes

__all__ = ["EVENT_DTYPE", "STEP_US"]

# Signed fields and an int8 polarity: the only choice that all of Tonic's transforms handle.
EVENT_DTYPE = np.dtype([("x", np.int16), ("y", np.int16), ("t", np.int64), ("p", np.int8)])

Output = Literal["events", "frames"]


def check_output(output: str) -> None:
    if output not in ("events", "frames"):
        raise ValueError(f'output is "events" or "frames", not {output!r}')


def check_frames(frames: Any, steps: int | None = None) -> np.ndarray:
    """`frames` as an array of shape (steps, 2, H, W), or an error that names that shape."""
    frames = np.asarray(frames)
    if frames.ndim != 4 or frames.shape[1] != 2 or steps not in (None, len(frames)):
        found = "events: apply ToStepFrames first" if frames.dtype.names else frames.shape
        raise ValueError(f"expected frames of shape ({steps or 'T'}, 2, H, W), got {found}")
    return frames


def check_event_counts(counts: Iterable[int], name: object) -> int:
    """How many of some pictures of the source `name` gave no events. If most did, an error."""
    is_empty = [count == 0 for count in counts]
    empty = int(sum(is_empty))
    if 2 * empty > len(is_empty):
        raise ValueError(
            f"{name}: {empty:,} of {len(is_empty):,} pictures give no events. They are probably "
            "too dark or too flat, as 10-bit to 14-bit data in 16-bit files is. Scale their "
            "values to the file's full range (12-bit by 16), or lower the threshold"
        )
    return empty


def frames_to_events(frames: np.ndarray) -> np.ndarray:
    """One event for each set pixel of uint8 (T, 2, H, W) frames, sorted by time."""
    steps, _, height, width = frames.shape
    words, totals = pack_planes(np.ascontiguousarray(frames).reshape(2 * steps, height * width))
    events = np.empty(totals.sum(), EVENT_DTYPE)
    list_events(words, totals, width, events)
    return events


def events_to_frames(events: np.ndarray, steps: int, height: int, width: int) -> np.ndarray:
    """uint8 (steps, 2, height, width) counts of events, which must all lie within them."""
    frames = np.zeros((steps, 2, height, width), np.uint8)
    stray = count_events(_as_event_dtype(events), frames)
    if stray != ALL_VALID:
        event = ", ".join(f"{field}={events[field][stray]}" for field in "xytp")
        raise ValueError(
            f"event {stray} ({event}) lies outside {steps} time steps of {STEP_US} µs on a "
            f"{width}×{height} sensor with polarities 0 and 1: check sensor_size and steps"
        )
    return frames


def _as_event_dtype(events: np.ndarray) -> np.ndarray:
    fields = getattr(getattr(events, "dtype", None), "names", None) or ()
    if not set(fields) >= set("xytp") or events.ndim != 1:
        raise ValueError("expected events: a one-dimensional array with the fields x, y, t and p")
    if events.dtype == EVENT_DTYPE:
        return events
    converted = np.empty(len(events), EVENT_DTYPE)
    for field in "xytp":
        # A value too large for its field must stay out of range, not wrap into it.
        values = events[field]
        fits = (values >= 0) & (values.astype(np.float64) < np.iinfo(EVENT_DTYPE[field]).max)
        converted[field] = np.where(fits, values, np.int8(-1))
    return converted
