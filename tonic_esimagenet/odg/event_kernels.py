"""Between frames and lists of events. Lists come from outside, so each entry is checked."""

import numpy as np
from numba import uint64, uintp

from .._support.bits import WORD_BITS, count_bits, lowest_bit, nonzero_mask
from .._support.jit import kernel

STEP_US = 100_000
# Tonic's ToFrame(n_time_bins=8) cuts first..last event into equal bins. A burst this short, in
# mid-step, lies wholly in its own bin; and 8 divides the span, so no bin is rounded down.
BURST_US = 12_000
BURST_START_US = (STEP_US - BURST_US) // 2
ALL_VALID = -1


@kernel
def pack_planes(planes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(n, pixels) uint8 planes as 64 pixels to a word, and the number set in each plane."""
    count, pixels = planes.shape
    whole = pixels // WORD_BITS
    words = np.empty((count, whole + 1), np.uint64)
    totals = np.empty(count, np.int64)
    for plane in range(count):
        rest = uint64(0)
        for pixel in range(whole * WORD_BITS, pixels):
            rest |= uint64(planes[plane, pixel] != 0) << uint64(pixel % WORD_BITS)
        words[plane, whole] = rest
        total = count_bits(rest)
        for index in range(whole):
            word = nonzero_mask(planes, plane * pixels + index * WORD_BITS)
            words[plane, index] = word
            total += count_bits(word)
        totals[plane] = total
    return words, totals


@kernel
def list_events(words: np.ndarray, totals: np.ndarray, width: int, events: np.ndarray) -> None:
    """Fill `events` from `pack_planes` of frames: each step row by row, spread over its burst."""
    inverse_width = uint64((1 << 40) // width + 1)  # exact for 2**24 pixels; division is slow
    filled = uintp(0)
    for step in range(len(totals) // 2):
        # Times count in 2**-32 µs. The interval is rounded up so that the burst ends on time.
        interval = (BURST_US << 32) // max(totals[2 * step] + totals[2 * step + 1] - 1, 1) + 1
        elapsed = 0
        for index in range(words.shape[1]):
            off, on = words[2 * step, index], words[2 * step + 1, index]
            while off | on:
                bit = lowest_bit(off | on)
                is_off = (off >> bit) & uint64(1)
                off ^= is_off << bit
                on ^= (is_off ^ uint64(1)) << bit
                pixel = uint64(index * WORD_BITS) + bit
                row = (pixel * inverse_width) >> uint64(40)
                event = events[filled]
                event.x = pixel - row * uint64(width)
                event.y = row
                event.t = step * STEP_US + BURST_START_US + (elapsed >> 32)
                event.p = is_off ^ uint64(1)
                elapsed += interval
                filled += uintp(1)


@kernel
def count_events(events: np.ndarray, frames: np.ndarray) -> int:
    """Add events to `frames`, up to 255 a pixel. Gives the index of the first that has no place."""
    steps, _, height, width = frames.shape
    for index in range(len(events)):
        event = events[index]
        step = uintp(event.t) // uintp(STEP_US)
        p, y, x = uintp(np.intp(event.p)), uintp(np.intp(event.y)), uintp(np.intp(event.x))
        if step >= uintp(steps) or p >= uintp(2) or y >= uintp(height) or x >= uintp(width):
            return index
        frames[step, p, y, x] += frames[step, p, y, x] < 255
    return ALL_VALID


@kernel
def mark_stored(
    stored: np.ndarray, polarity: int, rows: int, columns: int, top: int, left: int,
    frames: np.ndarray,
) -> int:  # fmt: skip
    """Mark unsigned (row, column, step from 1) triples in `frames`, whose corner is (top, left).

    Gives the index of the first that lies outside the rows × columns canvas or the steps.
    """
    steps, _, height, width = frames.shape
    for index in range(len(stored)):
        row, column = np.intp(stored[index, 0]), np.intp(stored[index, 1])
        step = uintp(np.intp(stored[index, 2]) - 1)
        if step >= uintp(steps) or row >= rows or column >= columns:
            return index
        y, x = uintp(row - top), uintp(column - left)
        if y < uintp(height) and x < uintp(width):
            frames[step, uintp(polarity), y, x] = 1
    return ALL_VALID


@kernel
def list_stored(words: np.ndarray, polarity: int, width: int, stored: np.ndarray) -> None:
    """Fill `stored` with one polarity's (row, column, step from 1), from `pack_planes`."""
    inverse_width = uint64((1 << 40) // width + 1)
    filled = uintp(0)
    for step in range(len(words) // 2):
        for index in range(words.shape[1]):
            word = words[2 * step + polarity, index]
            while word:
                pixel = uint64(index * WORD_BITS) + lowest_bit(word)
                word &= word - uint64(1)
                row = (pixel * inverse_width) >> uint64(40)
                stored[filled, 0] = row
                stored[filled, 1] = pixel - row * uint64(width)
                stored[filled, 2] = step + 1
                filled += uintp(1)
