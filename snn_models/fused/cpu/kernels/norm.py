"""The two passes that batch statistics add, over (pixels, channels) tensors.

Tables have `padded` channels, as in `neurons`.
"""

from typing import Any, NamedTuple

from .launch import Buffer, kernel, share
from .simd import LANES, accumulate, advance, clear, load_before, read, store_before, write

CHUNK_PIXELS = 512


class Moments(NamedTuple):
    pixels: int
    channels: int
    padded: int
    current: Buffer
    chunks: Buffer  # float32 (chunks, 3, padded): pivot, sum and sum of squares about it


class Correction(NamedTuple):
    pixels: int
    channels: int
    padded: int
    current: Buffer
    gradient: Buffer
    terms: Buffer  # float32 (4, padded): mean, scale, offset, slope
    result: Buffer


@kernel(Moments)
def chunk_moments(jobs: Any, part: int, parts: int) -> None:
    """Sums about each chunk's first pixel, which lose nothing to a mean far beyond the spread."""
    job = jobs[0]
    channels, padded, end = job.channels, job.padded, job.pixels * job.channels
    for chunk in range(*share((job.pixels - 1) // CHUNK_PIXELS + 1, part, parts)):
        sums, first = advance(job.chunks, chunk * 3 * padded), chunk * CHUNK_PIXELS
        clear(sums, 3 * padded)
        for channel in range(0, channels, LANES):
            write(sums, channel, load_before(job.current, first * channels + channel, end))
        for pixel in range(first, min(first + CHUNK_PIXELS, job.pixels)):
            for channel in range(0, channels, LANES):
                value = load_before(job.current, pixel * channels + channel, end)
                value = value - read(sums, channel)
                accumulate(sums, padded + channel, value)
                accumulate(sums, 2 * padded + channel, value * value)


@kernel(Correction)
def correct_gradient(jobs: Any, part: int, parts: int) -> None:
    """result = scale * gradient - offset - slope * (current - mean)"""
    job = jobs[0]
    channels, padded, terms = job.channels, job.padded, job.terms
    first, last = share(job.pixels, part, parts)
    end = last * channels
    for pixel in range(first, last):
        for channel in range(0, channels, LANES):
            i = pixel * channels + channel
            centred = load_before(job.current, i, end) - read(terms, channel)
            scaled = load_before(job.gradient, i, end) * read(terms, padded + channel)
            shift = read(terms, 2 * padded + channel) + read(terms, 3 * padded + channel) * centred
            store_before(job.result, i, end, scaled - shift)
