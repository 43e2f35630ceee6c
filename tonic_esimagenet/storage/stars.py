"""Between frames and stars, the form in which events are packed.

An event compares two pixels of the picture. A pixel's *star* is two bytes for each eight steps:
the earlier pixels than which it is darker, and those than which it is brighter, a bit a step. An
edge in the picture fires at many steps, so this gathers its events in a few similar bytes.

A field of stars is uint8 (groups, 2, 2, rows / 2, columns): darker or brighter, then even or odd
row. That way the bytes of quad q, a 2×2 block of pixels, lie at 2q and 2q + 1 of four planes.
An anchor is a step's (row, column) shift from the canvas to the field, and its OFF events' side.
"""

import numpy as np
from numba import uint8, uint64, uintp

from .._support.bits import SPREAD_BYTES, count_bits, lowest_bit, spread_bit
from .._support.jit import kernel


@kernel
def frames_to_stars(frames: np.ndarray, anchors: np.ndarray, field: np.ndarray) -> None:
    """Mark frames of the whole canvas in a zeroed field that has room for every shift."""
    steps, _, height, width = frames.shape
    for step in range(steps):
        down, right, off_side = anchors[step, 0], anchors[step, 1], anchors[step, 2]
        bit = uint8(1 << (step & 7))
        for polarity in range(2):
            for row in range(height):
                y = row + down
                stars = field[step >> 3, polarity ^ off_side, y & 1, y >> 1, right:]
                marks = frames[step, polarity, row]
                for i in range(uintp(width)):
                    stars[i] |= bit if marks[i] else uint8(0)


@kernel
def split_stars(field: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A byte for each quad that says which of its eight bytes are set, and those bytes."""
    groups, quad_count = len(field), field[0].size // 8
    planes = field.reshape(groups, 4, 2 * quad_count)
    quads = np.zeros((groups, (quad_count + 7) // 8 * 8), np.uint8)
    masks = np.empty(field.size + 1, np.uint8)
    filled = uintp(0)
    for group in range(groups):
        for plane in range(4):
            pairs, flags = planes[group, plane], quads[group]
            for quad in range(quad_count):
                both = (pairs[uintp(2 * quad)] != 0) + 2 * (pairs[uintp(2 * quad + 1)] != 0)
                flags[uintp(quad)] |= both << (2 * plane)
        words = quads[group].view(np.uint64)
        for index in range(len(words)):
            word = words[index]
            while word:
                bit = np.intp(lowest_bit(word))
                word &= word - uint64(1)
                masks[filled] = planes[group, bit >> 1 & 3, 16 * index + (bit >> 3) * 2 + (bit & 1)]
                filled += uintp(1)
    return quads, masks[:filled]


@kernel
def stars_to_frames(
    streams: np.ndarray, quad_rows: int, quad_columns: int, anchors: np.ndarray, top: int,
    left: int, frames: np.ndarray,
) -> bool:  # fmt: skip
    """Fill zeroed `frames`, whose corner is at (top, left) of the field, from quads and masks.

    `streams` may hold any bytes. Gives False if their length does not fit what they say.
    """
    steps, _, height, width = frames.shape
    groups, word_count = (steps + 7) // 8, (quad_rows * quad_columns + 7) // 8
    taken = uintp(8 * groups * word_count)
    if taken > len(streams):
        return False
    words = streams[:taken].view(np.uint64)
    expected = np.intp(taken)
    for word in words:
        expected += count_bits(word)
    if expected != len(streams):
        return False

    plane, columns = 16 * word_count, 2 * quad_columns
    places = np.empty(64, np.uintp)
    for bit in range(64):
        places[bit] = (bit >> 1 & 3) * plane + (bit >> 3) * 2 + (bit & 1)
    marks = frames.reshape(-1)
    for group in range(groups):
        field = np.zeros(4 * plane, np.uint8)
        for index in range(word_count):
            word = words[group * word_count + index]
            while word:
                field[uintp(16 * index) + places[lowest_bit(word)]] = streams[taken]
                word &= word - uint64(1)
                taken += uintp(1)
        for step in range(8 * group, min(8 * group + 8, steps)):
            down, right = anchors[step, 0] + top, anchors[step, 1] + left
            start, stop = max(-right, 0), min(columns - right, width)
            for polarity in range(2):
                side = 2 * (polarity ^ anchors[step, 2])
                for row in range(max(-down, 0), min(2 * quad_rows - down, height)):
                    y = row + down
                    source = (side + (y & 1)) * plane + (y >> 1) * columns + right + start
                    target = ((2 * step + polarity) * height + row) * width + start
                    copy_bit(field, source, step & 7, marks, target, stop - start)
    return True


@kernel
def copy_bit(
    stars: np.ndarray, source: int, bit: int, marks: np.ndarray, target: int, length: int
) -> None:
    """Set `length` marks from `target` on to one bit of the stars from `source` on."""
    if length < SPREAD_BYTES:
        for i in range(length):
            marks[target + i] = stars[source + i] >> bit & 1
        return
    # The last block overlaps the one before. LLVM's own loop ends byte by byte, at twice the time.
    for i in range(0, length - SPREAD_BYTES, SPREAD_BYTES):
        spread_bit(stars, source + i, bit, marks, target + i)
    spread_bit(stars, source + length - SPREAD_BYTES, bit, marks, target + length - SPREAD_BYTES)
