"""Between pixels and frames. Unsigned indices spare numba's test for negative ones."""

import numpy as np
from numba import uint8, uintp

from .._support.jit import kernel
from .geometry import Window


@kernel
def sample_brightest(
    pixels: np.ndarray, rows: np.ndarray, columns: np.ndarray
) -> tuple[np.ndarray, float]:
    """The largest colour channel of (H, W, 1, 3 or 4) `pixels` at the given rows and columns.

    With four channels, the second result is the least alpha there.
    """
    value = np.empty((len(rows), len(columns)), pixels.dtype)
    least = pixels[rows[0], columns[0], -1]
    for i in range(len(rows)):
        row = pixels[rows[i]]
        if i and rows[i] == rows[i - 1]:
            for j in range(len(columns)):
                value[i, j] = value[i - 1, j]
        elif pixels.shape[2] == 1:
            for j in range(len(columns)):
                value[i, j] = row[columns[j], 0]
        elif pixels.shape[2] == 3:
            for j in range(len(columns)):
                column = columns[j]
                value[i, j] = max(row[column, 0], row[column, 1], row[column, 2])
        else:
            for j in range(len(columns)):
                column = columns[j]
                value[i, j] = max(row[column, 0], row[column, 1], row[column, 2])
                least = min(least, row[column, 3])
    return value, least


@kernel
def overlap(before: int, after: int, length: int, start: int, stop: int) -> tuple[int, int]:
    """The part of start..stop that the picture covers at both positions: its border never fires."""
    return max(before, after, start), min(min(before, after) + length, stop)


@kernel
def fire(
    value: np.ndarray, path: np.ndarray, quiet: int, kept: Window, top: int, left: int,
    frames: np.ndarray,
) -> None:  # fmt: skip
    """ODG: mark in `frames`, whose corner is at (top, left), each change beyond `quiet` levels."""
    steps, _, height, width = frames.shape
    first_row, end_row = max(kept[0], top), min(kept[0] + kept[2], top + height)
    first_column, end_column = max(kept[1], left), min(kept[1] + kept[3], left + width)
    levels = uint8(quiet)
    pixels, marks = value.reshape(-1), frames.reshape(-1)
    for step in range(steps):
        r0, c0, r1, c1 = path[step, 0], path[step, 1], path[step + 1, 0], path[step + 1, 1]
        row_start, row_stop = overlap(r0, r1, value.shape[0], first_row, end_row)
        start, stop = overlap(c0, c1, value.shape[1], first_column, end_column)
        for row in range(row_start, row_stop):
            was = uintp((row - r0) * value.shape[1] + start - c0)
            now = uintp((row - r1) * value.shape[1] + start - c1)
            off = uintp((2 * step * height + row - top) * width + start - left)
            on = off + uintp(height * width)
            for i in range(uintp(max(stop - start, 0))):
                before, after = pixels[was + i], pixels[now + i]
                brighter = max(before, after)
                marks[off + i] = uint8(brighter - after) > levels
                marks[on + i] = uint8(brighter - before) > levels


@kernel
def count_changes(value: np.ndarray, path: np.ndarray) -> np.ndarray:
    """How often `fire` meets each change from -255 to 255, anywhere on the canvas."""
    height, width = value.shape
    # Most changes are near zero. Four tallies in turn spare each from waiting for the last.
    tallies = np.zeros((4, 511), np.int64)
    for step in range(len(path) - 1):
        r0, c0, r1, c1 = path[step, 0], path[step, 1], path[step + 1, 0], path[step + 1, 1]
        start, stop = overlap(c0, c1, width, 0, c0 + width)
        for row in range(*overlap(r0, r1, height, 0, r0 + height)):
            before, after = value[row - r0, start - c0 :], value[row - r1, start - c1 :]
            for i in range(uintp(max(stop - start, 0))):
                tallies[i & uintp(3), uintp(255 + np.intp(after[i]) - np.intp(before[i]))] += 1
    return tallies[0] + tallies[1] + tallies[2] + tallies[3]


@kernel
def add_changes(frames: np.ndarray, corners: np.ndarray, total: np.ndarray) -> None:
    """Add each time step's ON minus OFF to `total`, which has room for it at its corner."""
    steps, _, height, width = frames.shape
    marks, sums = frames.reshape(-1), total.reshape(-1)
    for step in range(steps):
        for row in range(height):
            off = uintp((2 * step * height + row) * width)
            on = off + uintp(height * width)
            start = uintp((corners[step, 0] + row) * total.shape[1] + corners[step, 1])
            for i in range(uintp(width)):
                sums[start + i] += np.int16(marks[on + i]) - np.int16(marks[off + i])
