"""The two passes that batch statistics add, over (pixels, channels) tensors."""

from typing import Any, NamedTuple

from .launch import Buffer, kernel, share
from .simd import LANES, accumulate, advance, clear, load, read, store, write

CHUNK_PIXELS = 512


class Moments(NamedTuple):
    pixels: int
    channels: int
    current: Buffer
    chunks: Buffer  # float32 (chunks, 3, channels): pivot, sum and sum of squares about it


class Correction(NamedTuple):
    pixels: int
    channels: int
    current: Buffer
    gradient: Buffer
    terms: Buffer  # float32 (4, channels): mean, scale, offset, slope
    result: Buffer


@kernel(Moments)
def chunk_moments(jobs: Any, part: int, parts: int) -> None:
    """Sums about each chunk's first pixel, which lose nothing to a mean far beyond the spread."""
    job = jobs[0]
    channels = job.channels
    for chunk in range(*share((job.pixels - 1) // CHUNK_PIXELS + 1, part, parts)):
        sums, first = advance(job.chunks, chunk * 3 * channels), chunk * CHUNK_PIXELS
        clear(sums, 3 * channels)
        for channel in range(0, channels, LANES):
            write(sums, channel, load(job.current, first * channels + channel))
        for pixel in range(first, min(first + CHUNK_PIXELS, job.pixels)):
            for channel in range(0, channels, LANES):
                value = load(job.current, pixel * channels + channel) - read(sums, channel)
                accumulate(sums, channels + channel, value)
                accumulate(sums, 2 * channels + channel, value * value)


@kernel(Correction)
def correct_gradient(jobs: Any, part: int, parts: int) -> None:
    """result = scale * gradient - offset - slope * (current - mean)"""
    job = jobs[0]
    channels, terms = job.channels, job.terms
    for pixel in range(*share(job.pixels, part, parts)):
        for channel in range(0, channels, LANES):
            i = pixel * channels + channel
            centred = load(job.current, i) - read(terms, channel)
            scaled = load(job.gradient, i) * read(terms, channels + channel)
            shift = (
                read(terms, 2 * channels + channel) + read(terms, 3 * channels + channel) * centred
            )
            store(job.result, i, scaled - shift)
