"""Normalisation, shortcut, all time steps of the neuron and pooling, one image row at a time.

Tensors are (batch, steps, height, width, channels), and a row's membranes stay in the cache.
Tables and scratch rows have `padded` channels, whole vectors. In a tensor, a pixel's last vector
may reach into the next pixel, which is written after it.
"""

import math
from typing import Any, NamedTuple

from .launch import Buffer, kernel, share
from .membranes import Neuron, charge, pull_back, send, settle
from .simd import (
    LANES,
    Vec,
    accumulate,
    advance,
    clear,
    fma,
    inline,
    load_before,
    read,
    splat,
    store_before,
    where,
    write,
)

POOL_ROWS = 5  # a window's, and those below the last one, which still count
MEAN, SCALE, BIAS, DECAY, THRESHOLD, SHAPE = range(6)


class Firing(NamedTuple):
    batch: int
    steps: int
    height: int
    width: int
    channels: int
    padded: int
    is_ragged: int  # whether those two differ
    surrogate: int
    reset: int
    resets_at_once: int
    pool_size: int  # 1 for no pool
    pool_stride: int
    pool_padding: int
    output_height: int
    output_width: int
    current: Buffer
    shortcut: Buffer
    membrane: Buffer  # float32 (batch, height, width, channels)
    table: Buffer  # float32 (6, padded): MEAN and the rest
    scratch: Buffer  # float32 (parts, scratch_rows, width, padded)
    scratch_rows: int
    winners: Buffer  # of a max-pool: which place in its window each output took
    output: Buffer  # or its gradient
    last_membrane: Buffer  # or its gradient
    sums: Buffer  # float32, for each row: (padded,) spikes, or (4, padded) gradients
    output_bytes: Buffer = None
    input_grad: Buffer = None  # of the neuron's input: the normalised current plus the shortcut
    membrane_grad: Buffer = None


@inline
def _neuron(job: Firing, channel: int) -> Neuron:
    table, padded = advance(job.table, channel), job.padded
    return Neuron(
        read(table, DECAY * padded), read(table, THRESHOLD * padded), read(table, SHAPE * padded),
        job.surrogate, job.reset, job.resets_at_once,
    )  # fmt: skip


@inline
def _input(job: Firing, index: int, end: int, channel: int) -> tuple[Vec, Vec]:
    """The neuron's input, and the current less its mean."""
    table, padded = advance(job.table, channel), job.padded
    centred = load_before(job.current, index, end) - read(table, MEAN * padded)
    total = fma(centred, read(table, SCALE * padded), read(table, BIAS * padded))
    return total + load_before(job.shortcut, index, end) if job.shortcut else total, centred


@inline
def _scratch_row(job: Firing, part: int, row: int) -> int:
    return advance(job.scratch, (part * job.scratch_rows + row) * job.width * job.padded)


@inline
def _span(job: Firing, row: int, width: int) -> tuple[int, int]:
    """Where a row starts, and the end that no vector may pass: none, if they all fit."""
    start = row * width * job.channels
    return start, start + width * job.channels if job.is_ragged else 0


@inline
def _fetch(job: Firing, membranes: int, row: int, line: int) -> None:
    """Fill a scratch row from a tensor of membranes, or with rest if there is none."""
    if not membranes:
        clear(line, job.width * job.padded)
        return
    start, end = _span(job, row, job.width)
    for x in range(job.width):
        for channel in range(0, job.channels, LANES):
            value = load_before(membranes, start + x * job.channels + channel, end)
            write(line, x * job.padded + channel, value)


@inline
def _deliver(job: Firing, line: int, membranes: int, row: int) -> None:
    start, end = _span(job, row, job.width)
    for x in range(job.width if membranes else 0):
        for channel in range(0, job.channels, LANES):
            value = read(line, x * job.padded + channel)
            store_before(membranes, start + x * job.channels + channel, end, value)


@inline
def _emit(job: Firing, index: int, end: int, value: Vec) -> None:
    store_before(job.output, index, end, value)
    if job.output_bytes:
        store_before(job.output_bytes, index, end, value)


@inline
def _fire_row(job: Firing, row: int, line: int, sent: int, counts: int) -> None:
    """One time step of the membranes in `line`. The output goes to `sent` if that is given."""
    start, end = _span(job, row, job.width)
    for x in range(job.width):
        for channel in range(0, job.channels, LANES):
            i, j = start + x * job.channels + channel, x * job.padded + channel
            neuron, previous = _neuron(job, channel), read(line, j)
            charged = charge(neuron, previous, _input(job, i, end, channel)[0])
            write(line, j, settle(neuron, previous, charged))
            if sent:
                write(sent, j, send(neuron, charged))
            else:
                _emit(job, i, end, send(neuron, charged))
            if counts:
                accumulate(counts, channel, where(charged > neuron.threshold, 1.0, 0.0))


@inline
def _pool_row(job: Firing, row: int, sent: int, first_dy: int, end_dy: int) -> None:
    start, end = _span(job, row, job.output_width)
    size, padded = job.pool_size, job.padded
    for x in range(job.output_width):
        left = x * job.pool_stride - job.pool_padding
        for channel in range(0, job.channels, LANES):
            best, winner = splat(-math.inf if job.winners else 0.0), splat(0.0)
            for dy in range(first_dy, end_dy):
                for dx in range(max(-left, 0), min(size, job.width - left)):
                    value = read(sent, (dy * job.width + left + dx) * padded + channel)
                    if job.winners:  # the first of equals, and any NaN, as torch has it
                        winner = where(value > best, dy * size + dx, winner)
                        best = where(value == value, where(value > best, value, best), value)
                    else:
                        best = best + value
            i = start + x * job.channels + channel
            _emit(job, i, end, best if job.winners else best / (size * size))
            if job.winners:
                store_before(job.winners, i, end, winner)


@inline
def _forward(job: Firing, part: int, parts: int) -> None:
    """With a pool, the full-size output is never written."""
    for row in range(*share(job.batch * job.output_height, part, parts)):
        sample, y = divmod(row, job.output_height)
        top, is_last = y * job.pool_stride - job.pool_padding, y == job.output_height - 1
        first_dy, end_dy = max(-top, 0), min(job.pool_size, job.height - top)
        reach = job.height - top if is_last and job.sums else end_dy
        counts = advance(job.sums, row * job.padded) if job.sums else 0
        for dy in range(first_dy, reach):
            _fetch(job, job.membrane, row, _scratch_row(job, part, dy))
        for step in range(job.steps):
            frame = sample * job.steps + step
            for dy in range(first_dy, reach):
                sent = _scratch_row(job, part, POOL_ROWS + dy) if job.pool_size > 1 else 0
                own_counts = counts if dy < job.pool_stride or is_last else 0
                line = _scratch_row(job, part, dy)
                _fire_row(job, frame * job.height + top + dy, line, sent, own_counts)
            if job.pool_size > 1:
                sent = _scratch_row(job, part, POOL_ROWS)
                _pool_row(job, frame * job.output_height + y, sent, first_dy, end_dy)
        _deliver(job, _scratch_row(job, part, 0), job.last_membrane, row)


@inline
def _unpool(job: Firing, frame: int, y: int, gradient: int) -> None:
    """Collect in `gradient` what the pooled outputs owe to row `y`."""
    size, stride, below = job.pool_size, job.pool_stride, y + job.pool_padding
    clear(gradient, job.width * job.padded)
    for pooled_y in range(
        max((below - size) // stride + 1, 0), min(below // stride + 1, job.output_height)
    ):
        start, end = _span(job, frame * job.output_height + pooled_y, job.output_width)
        first_place = size * (below - pooled_y * stride)
        for x in range(job.output_width):
            left = x * stride - job.pool_padding
            for channel in range(0, job.channels, LANES):
                i = start + x * job.channels + channel
                owed, winner = load_before(job.output, i, end), splat(0.0)
                if job.winners:
                    winner = load_before(job.winners, i, end) - first_place
                for dx in range(max(-left, 0), min(size, job.width - left)):
                    due = where(winner == dx, owed, 0.0) if job.winners else owed / (size * size)
                    accumulate(gradient, (left + dx) * job.padded + channel, due)


@inline
def _backward(job: Firing, part: int, parts: int) -> None:
    padded = job.padded
    later, unpooled = _scratch_row(job, part, job.steps), _scratch_row(job, part, job.steps + 1)
    for row in range(*share(job.batch * job.height, part, parts)):
        sample, y = divmod(row, job.height)
        # Scratch row t gets the membranes from before time step t.
        _fetch(job, job.membrane, row, _scratch_row(job, part, 0))
        for step in range(job.steps - 1):
            before, after = _scratch_row(job, part, step), _scratch_row(job, part, step + 1)
            start, end = _span(job, (sample * job.steps + step) * job.height + y, job.width)
            for x in range(job.width):
                for channel in range(0, job.channels, LANES):
                    i, j = start + x * job.channels + channel, x * padded + channel
                    neuron, previous = _neuron(job, channel), read(before, j)
                    charged = charge(neuron, previous, _input(job, i, end, channel)[0])
                    write(after, j, settle(neuron, previous, charged))
        sums = advance(job.sums, row * 4 * padded)
        clear(sums, 4 * padded)
        _fetch(job, job.last_membrane, row, later)
        for step in range(job.steps - 1, -1, -1):
            frame, before = sample * job.steps + step, _scratch_row(job, part, step)
            start, end = _span(job, frame * job.height + y, job.width)
            if job.pool_size > 1:
                _unpool(job, frame, y, unpooled)
            for x in range(job.width):
                for channel in range(0, job.channels, LANES):
                    i, j = start + x * job.channels + channel, x * padded + channel
                    neuron, previous = _neuron(job, channel), read(before, j)
                    total, centred = _input(job, i, end, channel)
                    is_pooled = job.pool_size > 1
                    sent = read(unpooled, j) if is_pooled else load_before(job.output, i, end)
                    gradient, earlier, decay, threshold = pull_back(
                        neuron, previous, charge(neuron, previous, total), sent, read(later, j)
                    )
                    write(later, j, earlier)
                    store_before(job.input_grad, i, end, gradient)
                    accumulate(sums, channel, gradient)
                    accumulate(sums, padded + channel, gradient * centred)
                    accumulate(sums, 2 * padded + channel, decay)
                    accumulate(sums, 3 * padded + channel, threshold)
        _deliver(job, later, job.membrane_grad, row)


# Each pass is inlined twice. In the first copy, the compiler drops what usual layers never do.


@kernel(Firing)
def fire(jobs: Any, part: int, parts: int) -> None:
    job = jobs[0]
    if job.is_ragged == 0 and job.resets_at_once == 0:
        _forward(job, part, parts)
    else:
        _forward(job, part, parts)


@kernel(Firing)
def fire_backward(jobs: Any, part: int, parts: int) -> None:
    job = jobs[0]
    if job.is_ragged == 0 and job.resets_at_once == 0:
        _backward(job, part, parts)
    else:
        _backward(job, part, parts)
