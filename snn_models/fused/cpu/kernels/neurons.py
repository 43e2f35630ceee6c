"""Normalisation, shortcut, all steps of the neuron and pooling, one image row at a time.

Tensors are (batch, steps, height, width, channels). A row's membranes stay in the cache.
"""

from typing import Any, NamedTuple

from .launch import Buffer, kernel, share
from .simd import (
    LANES,
    Vec,
    accumulate,
    advance,
    clear,
    fma,
    inline,
    load,
    magnitude,
    read,
    read_one,
    splat,
    store,
    where,
    write,
)

SPARE_ROWS = 3  # of scratch, beyond one for each step


class Firing(NamedTuple):
    batch: int
    steps: int
    height: int
    width: int
    channels: int
    current: Buffer
    shortcut: Buffer
    affine: Buffer  # float32 (3, channels): mean, scale, bias
    constants: Buffer  # float32: decay, threshold, LIAF's negative slope
    analog: int
    scratch: Buffer  # float32 (parts, steps + SPARE_ROWS, width, channels)
    winners: Buffer = None  # when pooling: which of its nine inputs each output took
    output: Buffer = None
    output_bytes: Buffer = None
    output_grad: Buffer = None
    input_grad: Buffer = None  # of the neuron's input: the normalised current plus the shortcut
    sums: Buffer = None  # float32 (rows, 3, channels): the gradients of bias, scale and decay


@inline
def _constants(job: Firing) -> tuple[Vec, Vec, Vec]:
    constants = job.constants
    decay, threshold, slope = read_one(constants, 0), read_one(constants, 1), read_one(constants, 2)
    return splat(decay), splat(threshold), splat(slope)


@inline
def _scratch_row(job: Firing, part: int, row: int) -> int:
    return advance(job.scratch, (part * (job.steps + SPARE_ROWS) + row) * job.width * job.channels)


@inline
def _row_start(job: Firing, sample: int, step: int, y: int) -> int:
    return ((sample * job.steps + step) * job.height + y) * job.width * job.channels


@inline
def _pooled_start(job: Firing, sample: int, step: int, y: int) -> int:
    height, width = (job.height - 1) // 2, (job.width - 1) // 2
    return ((sample * job.steps + step) * height + y) * width * job.channels


@inline
def _charge(job: Firing, sample: int, step: int, y: int, before: int, after: int) -> None:
    """One step of a row's membranes. Both passes call this, so they agree on every spike."""
    decay, threshold, _ = _constants(job)
    start, channels = _row_start(job, sample, step, y), job.channels
    for pixel in range(0, job.width * channels, channels):
        for channel in range(0, channels, LANES):
            i = pixel + channel
            centred = load(job.current, start + i) - read(job.affine, channel)
            scale = read(job.affine, channels + channel)
            membrane = fma(centred, scale, read(job.affine, 2 * channels + channel))
            if job.shortcut:
                membrane = membrane + load(job.shortcut, start + i)
            if step:
                previous = read(before, i)
                membrane = fma(decay, where(previous > threshold, 0.0, previous), membrane)
            write(after, i, membrane)


@inline
def _sent(job: Firing, membrane: Vec, threshold: Vec, slope: Vec) -> Vec:
    if job.analog:
        return where(membrane > 0.0, membrane, slope * membrane)
    return where(membrane > threshold, 1.0, 0.0)


@inline
def _emit(job: Firing, index: int, value: Vec) -> None:
    store(job.output, index, value)
    if job.output_bytes:
        store(job.output_bytes, index, value)


@kernel(Firing)
def fire(jobs: Any, part: int, parts: int) -> None:
    job = jobs[0]
    _, threshold, slope = _constants(job)
    membranes = _scratch_row(job, part, 0)
    for row in range(*share(job.batch * job.height, part, parts)):
        sample, y = divmod(row, job.height)
        for step in range(job.steps):
            _charge(job, sample, step, y, membranes, membranes)
            start = _row_start(job, sample, step, y)
            for i in range(0, job.width * job.channels, LANES):
                _emit(job, start + i, _sent(job, read(membranes, i), threshold, slope))


@kernel(Firing)
def fire_and_pool(jobs: Any, part: int, parts: int) -> None:
    """With a 3×3 max-pool of stride 2, so that the full-size output is never written."""
    job = jobs[0]
    _, threshold, slope = _constants(job)
    height, width, channels = (job.height - 1) // 2, (job.width - 1) // 2, job.channels
    membranes, length = _scratch_row(job, part, 0), job.width * channels
    for row in range(*share(job.batch * height, part, parts)):
        sample, y = divmod(row, height)
        for step in range(job.steps):
            for dy in range(3):
                line = advance(membranes, dy * length)
                _charge(job, sample, step, 2 * y + dy, line, line)
            start = _pooled_start(job, sample, step, y)
            for x in range(width):
                for channel in range(0, channels, LANES):
                    corner = 2 * x * channels + channel
                    best, winner = _sent(job, read(membranes, corner), threshold, slope), splat(0.0)
                    for place in range(1, 9):
                        membrane = read(
                            membranes, corner + place // 3 * length + place % 3 * channels
                        )
                        value = _sent(job, membrane, threshold, slope)
                        winner = where(value > best, place, winner)  # the first of equals, as torch
                        best = where(value > best, value, best)
                    _emit(job, start + x * channels + channel, best)
                    store(job.winners, start + x * channels + channel, winner)


@inline
def _unpool(job: Firing, sample: int, step: int, y: int, gradient: int) -> None:
    """Collect in `gradient` what the pooled outputs owe to row `y`."""
    channels = job.channels
    clear(gradient, job.width * channels)
    for pooled_y in range(max((y - 1) // 2, 0), min(y // 2 + 1, (job.height - 1) // 2)):
        start, first_place = _pooled_start(job, sample, step, pooled_y), 3 * (y - 2 * pooled_y)
        for x in range((job.width - 1) // 2):
            for channel in range(0, channels, LANES):
                owed = load(job.output_grad, start + x * channels + channel)
                winner = load(job.winners, start + x * channels + channel) - first_place
                for dx in range(3):
                    place = (2 * x + dx) * channels + channel
                    accumulate(gradient, place, where(winner == dx, owed, 0.0))


@kernel(Firing)
def fire_backward(jobs: Any, part: int, parts: int) -> None:
    job = jobs[0]
    decay, threshold, slope = _constants(job)
    channels, length = job.channels, job.width * job.channels
    history = _scratch_row(job, part, 0)
    later, unpooled = (
        advance(history, job.steps * length),
        advance(history, (job.steps + 1) * length),
    )
    for row in range(*share(job.batch * job.height, part, parts)):
        sample, y = divmod(row, job.height)
        for step in range(job.steps):
            membranes = advance(history, step * length)
            _charge(job, sample, step, y, advance(membranes, -length), membranes)
        sums = advance(job.sums, row * 3 * channels)
        clear(sums, 3 * channels)
        clear(later, length)  # the gradient of the next step's membranes
        for step in range(job.steps - 1, -1, -1):
            start = _row_start(job, sample, step, y)
            upstream, upstream_start = job.output_grad, start
            if job.winners:
                _unpool(job, sample, step, y, unpooled)
                upstream, upstream_start = unpooled, 0
            for pixel in range(0, length, channels):
                for channel in range(0, channels, LANES):
                    i = pixel + channel
                    membrane = read(history, step * length + i)
                    sent = load(upstream, upstream_start + i)
                    if job.analog:
                        direct = where(membrane > 0.0, sent, slope * sent)
                    else:
                        direct = where(splat(0.5) > magnitude(membrane - threshold), sent, 0.0)
                    carried = where(membrane > threshold, 0.0, read(later, i))
                    gradient = direct + decay * carried
                    write(later, i, gradient)
                    store(job.input_grad, start + i, gradient)
                    centred = load(job.current, start + i) - read(job.affine, channel)
                    accumulate(sums, channel, gradient)
                    accumulate(sums, channels + channel, gradient * centred)
                    accumulate(sums, 2 * channels + channel, carried * membrane)
