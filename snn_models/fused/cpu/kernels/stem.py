"""The 7×7 stride-2 convolution of event frames, which visits only the pixels that are set.

For each kernel row, an input pixel at column x reaches the four outputs from x // 2 - 1 on. Its
*stamp* holds their weights side by side, so that adding it to a row is one run of vectors.
"""

from typing import Any, NamedTuple

from .launch import Buffer, kernel, share
from .simd import (
    LANES,
    accumulate,
    advance,
    clear,
    load,
    lowest_bit,
    nonzero_lanes,
    read,
    spread_lane,
    store,
    write,
)

FILTERS = 64
STAMP_OUTPUTS = 4
_STAMP = STAMP_OUTPUTS * FILTERS


class Stamping(NamedTuple):
    frames: int
    channels: int
    height: int
    padded_width: int  # a multiple of LANES
    output_width: int
    events: Buffer  # (frames, channels, height, padded_width)
    output: Buffer  # (frames, output height, output_width, FILTERS), or its gradient
    stamps: Buffer  # float32 (channels, 7, column parity, 4, FILTERS); backward, one for each part
    scratch: Buffer  # float32 (parts, padded_width / 2 + STAMP_OUTPUTS, FILTERS)
    backward: int


@kernel(Stamping)
def stamp(jobs: Any, part: int, parts: int) -> None:
    """Add stamps to the output or, going backward, the output's gradient to the stamps'."""
    job = jobs[0]
    output_height, length = (job.height + 1) // 2, job.output_width * FILTERS
    line_length = (job.padded_width // 2 + STAMP_OUTPUTS) * FILTERS
    line = advance(job.scratch, part * line_length)
    stamps = advance(job.stamps, job.backward * part * job.channels * 14 * _STAMP)
    for row in range(*share(job.frames * output_height, part, parts)):
        frame, y = divmod(row, output_height)
        clear(line, line_length)
        if job.backward:
            for i in range(0, length, LANES):
                write(line, FILTERS + i, load(job.output, row * length + i))
        for channel in range(job.channels):
            for source_y in range(max(2 * y - 3, 0), min(2 * y + 4, job.height)):
                start = (
                    (frame * job.channels + channel) * job.height + source_y
                ) * job.padded_width
                pair = advance(stamps, (channel * 7 + source_y - 2 * y + 3) * 2 * _STAMP)
                for first_x in range(0, job.padded_width, LANES):
                    values = load(job.events, start + first_x)
                    remaining = nonzero_lanes(values)
                    while remaining:
                        lane = lowest_bit(remaining)
                        remaining &= remaining - 1
                        value = spread_lane(values, lane)
                        source = advance(pair, (lane & 1) * _STAMP)
                        target = advance(line, ((first_x + lane) >> 1) * FILTERS)
                        if job.backward:
                            source, target = target, source
                        for i in range(0, _STAMP, LANES):
                            accumulate(target, i, value * read(source, i))
        if not job.backward:
            for i in range(0, length, LANES):
                store(job.output, row * length + i, read(line, FILTERS + i))
