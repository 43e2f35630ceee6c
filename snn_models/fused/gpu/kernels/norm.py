"""Batch norm: its statistics, and what they add to the gradient.

A `table` is float32 (5, C): mean, 1 / deviation, weight, bias, and 1 / the number of values.
"""

import triton
import triton.language as tl

from .tiles import column_sums, place


@triton.jit
def table_row(table, ROW: tl.constexpr, channel, channels):
    return tl.load(table + ROW * channels + channel, channel < channels, 0)


@triton.jit
def norm_terms(table, channel, channels):
    """Mean, scale and bias."""
    if table is None:
        terms = (0.0, 1.0, 0.0)
    else:
        scale = table_row(table, 1, channel, channels) * table_row(table, 2, channel, channels)
        mean, bias = table_row(table, 0, channel, channels), table_row(table, 3, channel, channels)
        terms = (mean, scale, bias)
    return terms


@triton.jit(do_not_specialize=["pixels"])
def power_sums(current, sums, pixels, channels, ROWS: tl.constexpr, WIDTH: tl.constexpr):
    """float64 `sums` (parts, 3, C): each part's count, sum and sum of squares."""
    part, parts, channel = place(channels, WIDTH)
    row = tl.arange(0, ROWS)[:, None]
    # Each lane sums distances from its first value, so float32 bears a mean far beyond the spread.
    pixel = part * ROWS + row
    pivot = tl.load(
        current + pixel * channels + channel, (pixel < pixels) & (channel < channels), 0
    ).to(tl.float32)
    first, second = tl.zeros((ROWS, WIDTH), tl.float32), tl.zeros((ROWS, WIDTH), tl.float32)
    seen = tl.zeros((ROWS, 1), tl.int32)
    for start in range(part * ROWS, pixels, parts * ROWS):
        pixel = start + row.to(tl.int64)
        mask = (pixel < pixels) & (channel < channels)
        value = tl.load(current + pixel * channels + channel, mask, 0).to(tl.float32)
        distance = tl.where(mask, value - pivot, 0.0)
        first += distance
        second = tl.fma(distance, distance, second)
        seen += (pixel < pixels).to(tl.int32)
    count, origin, offset = seen.to(tl.float64), pivot.to(tl.float64), first.to(tl.float64)
    total = count * origin + offset
    squares = second.to(tl.float64) + origin * (total + offset)
    target = sums + part * 3 * channels + channel
    tl.store(target, tl.sum(count), channel < channels)
    tl.store(target + channels, tl.sum(total, 0)[None, :], channel < channels)
    tl.store(target + 2 * channels, tl.sum(squares, 0)[None, :], channel < channels)


@triton.jit(do_not_specialize=["parts", "channels"])
def fill_table(
    sums, weight, bias, running_mean, running_var, batches, table, parts, channels, momentum, eps,
    ROWS: tl.constexpr, WIDTH: tl.constexpr,
):  # fmt: skip
    """From `sums`, which update the running statistics; or if there are none, from those."""
    _, _, channel = place(channels, WIDTH)
    mask = channel < channels
    old_mean = tl.load(running_mean + channel, mask, 0).to(tl.float64)
    old_variance = tl.load(running_var + channel, mask, 1).to(tl.float64)
    if sums is None:
        mean, variance, share = old_mean, old_variance, tl.zeros_like(old_mean)
    else:
        count = column_sums(sums, parts, 3 * channels, channel, channels, ROWS)
        total = column_sums(sums + channels, parts, 3 * channels, channel, channels, ROWS)
        squares = column_sums(sums + 2 * channels, parts, 3 * channels, channel, channels, ROWS)
        mean, share = total / count, 1 / count
        variance = squares / count - mean * mean
        variance = tl.where(variance < 0, 0.0, variance)
        unbiased = variance * count / (count - 1)
        tl.debug_barrier()  # several threads read each running value
        tl.store(running_mean + channel, old_mean + (mean - old_mean) * momentum, mask)
        tl.store(running_var + channel, old_variance + (unbiased - old_variance) * momentum, mask)
        if tl.program_id(0) == 0:
            tl.store(batches, tl.load(batches) + 1)
    tl.store(table + channel, mean, mask)
    tl.store(table + channels + channel, 1 / tl.sqrt(variance + eps), mask)
    tl.store(table + 2 * channels + channel, tl.load(weight + channel, mask), mask)
    tl.store(table + 3 * channels + channel, tl.load(bias + channel, mask), mask)
    tl.store(table + 4 * channels + channel, share, mask)


@triton.jit(do_not_specialize=["pixels"])
def through_statistics(
    current, input_grad, table, norm_grads, current_grad, pixels, channels,
    ROWS: tl.constexpr, WIDTH: tl.constexpr,
):  # fmt: skip
    """The gradient before a norm that took the batch's statistics, from the one after it.

    `norm_grads` (2, C) are those of its weight and bias, over all processes.
    """
    part, _, channel = place(channels, WIDTH)
    mean, scale, _ = norm_terms(table, channel, channels)
    share = table_row(table, 4, channel, channels)
    offset = table_row(norm_grads, 1, channel, channels) * share
    slope = table_row(norm_grads, 0, channel, channels) * share
    slope *= table_row(table, 1, channel, channels)
    pixel = part * ROWS + tl.arange(0, ROWS)[:, None]
    at, mask = pixel * channels + channel, (pixel < pixels) & (channel < channels)
    centred = tl.load(current + at, mask, 0).to(tl.float32) - mean
    grad = tl.load(input_grad + at, mask, 0).to(tl.float32)
    tl.store(current_grad + at, (grad - offset - slope * centred) * scale, mask)
