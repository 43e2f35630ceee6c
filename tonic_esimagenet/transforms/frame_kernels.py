"""Moving the pixels of frames, where NumPy would go byte by byte."""

import numpy as np
from numba import uintp

from .._support.jit import kernel


def as_unsigned(frames: np.ndarray) -> np.ndarray:
    """The same bytes as contiguous integers, so that one kernel moves any dtype of that size."""
    return np.ascontiguousarray(frames).view(f"u{frames.itemsize}")


@kernel
def move_planes(frames: np.ndarray, origins: np.ndarray, mirror: bool, result: np.ndarray) -> None:
    """Fill `result` by a `Plan`, whose origins are the rows of an array."""
    for index in range(len(origins)):
        step, down, right, swap = origins[index]
        for polarity in range(2):
            move_plane(frames[step, polarity ^ swap], down, right, mirror, result[index, polarity])


@kernel
def move_plane(source: np.ndarray, down: int, right: int, mirror: bool, target: np.ndarray) -> None:
    """Copy what fits of an (H, W) plane, which is first mirrored if asked, and then moved."""
    height, width = source.shape
    start, stop = max(right, 0), min(width + right, target.shape[1])
    pixels, marks = source.reshape(-1), target.reshape(-1)
    if not (down or right or mirror) and source.shape == target.shape:
        for i in range(uintp(len(marks))):  # one long run is far faster than rows
            marks[i] = pixels[i]
        return
    marks[:] = 0  # plane by plane, so that it is still in the cache below
    for row in range(max(down, 0), min(height + down, target.shape[0])):
        to = uintp(row * target.shape[1] + start)
        if mirror:
            last = uintp((row - down + 1) * width - 1 - (start - right))
            for i in range(uintp(max(stop - start, 0))):
                marks[to + i] = pixels[last - i]
        else:
            first = uintp((row - down) * width + start - right)
            for i in range(uintp(max(stop - start, 0))):
                marks[to + i] = pixels[first + i]


@kernel
def gather_pixels(
    frames: np.ndarray, rows: np.ndarray, columns: np.ndarray, result: np.ndarray
) -> None:
    """Fill zeroed `result` from each time step's ascending rows and columns, where they exist."""
    steps, _, height, width = frames.shape
    for step in range(steps):
        across = columns[step]
        start, stop = uintp((across < 0).sum()), uintp((across < width).sum())
        for polarity in range(2):
            for y in range(rows.shape[1]):
                if 0 <= rows[step, y] < height:
                    source, target = (
                        frames[step, polarity, rows[step, y]],
                        result[step, polarity, y],
                    )
                    for x in range(start, stop):
                        target[x] = source[uintp(across[x])]
