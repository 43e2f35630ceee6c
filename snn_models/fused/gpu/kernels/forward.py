"""Norm, shortcut, all time steps and the pool in one pass. Membranes stay in registers."""

import triton
import triton.language as tl

from .neuron import constant, decay_and_slope, load_or_zeros, neuron_input, step
from .norm import norm_terms
from .tiles import locate, place


@triton.jit(do_not_specialize=["batch", "steps", "height", "width"])
def fire(
    current, shortcut, first_membrane, raw_decay, thresholds, table,
    output, as_bytes, winners, last_membrane, counts,
    batch, steps, height, width, channels, steepness, ANALOG: tl.constexpr,
    RESET: tl.constexpr, DELAYED: tl.constexpr, IS_LOGIT: tl.constexpr,
    DECAYS: tl.constexpr, THRESHOLDS: tl.constexpr,
    SIZE: tl.constexpr, STRIDE: tl.constexpr, PADDING: tl.constexpr,
    ROWS: tl.constexpr, WIDTH: tl.constexpr,
):  # fmt: skip
    """A row of the tile is one window of the pool, and runs all the neurons under it.

    Without a pool, SIZE is 1. A max-pool notes its `winners`, and an average one has none.
    """
    part, _, channel = place(channels, WIDTH)
    norm = norm_terms(table, channel, channels)
    decay, _ = decay_and_slope(constant(raw_decay, channel, channels, DECAYS), IS_LOGIT)
    threshold = constant(thresholds, channel, channels, THRESHOLDS)

    # Windows go on past the output's edge, so that each neuron is counted by exactly one.
    height, width = height.to(tl.int64), width.to(tl.int64)
    down, across = tl.cdiv(height + PADDING, STRIDE), tl.cdiv(width + PADDING, STRIDE)
    window = part * ROWS + tl.arange(0, ROWS)[:, None]
    sample, y, x = locate(window, down, across)
    exists = (sample < batch) & (channel < channels)
    out_height = (height + 2 * PADDING - SIZE) // STRIDE + 1
    out_width = (width + 2 * PADDING - SIZE) // STRIDE + 1
    is_output = exists & (y < out_height) & (x < out_width)
    target = ((sample * steps * out_height + y) * out_width + x) * channels + channel
    top, left = y * STRIDE - PADDING, x * STRIDE - PADDING
    corner = ((sample * steps * height + top) * width + left) * channels + channel

    masks, membranes = (), ()
    for tap in tl.static_range(SIZE * SIZE):
        row, column = top + tap // SIZE, left + tap % SIZE
        masks += (exists & (row >= 0) & (row < height) & (column >= 0) & (column < width),)
        membranes += (load_or_zeros(first_membrane, window * channels + channel, exists),)
    count = tl.zeros((ROWS, WIDTH), tl.int32)

    for _time_step in range(steps):
        pooled = tl.zeros((ROWS, WIDTH), tl.float32)
        winner = tl.full((ROWS, WIDTH), -1, tl.int32)
        updated = ()
        for tap in tl.static_range(SIZE * SIZE):
            at = corner + (tap // SIZE * width + tap % SIZE) * channels
            total, _centred = neuron_input(current, shortcut, table, norm, at, masks[tap])
            charged, membrane = step(total, membranes[tap], decay, threshold, RESET, DELAYED)
            updated += (membrane,)
            if counts is not None and (tap // SIZE < STRIDE and tap % SIZE < STRIDE):
                count += (masks[tap] & (charged > threshold)).to(tl.int32)
            if ANALOG:
                sent = tl.where(charged > 0, charged, charged * steepness)
            else:
                sent = (charged > threshold).to(tl.float32)
            if SIZE == 1:
                pooled = sent
            elif winners is None:
                pooled += sent
            else:  # as in torch, the first of equals wins, and so does a NaN
                wins = masks[tap] & ((sent > pooled) | (winner < 0) | (sent != sent))
                pooled, winner = tl.where(wins, sent, pooled), tl.where(wins, tap, winner)
        membranes = updated
        if winners is not None:
            tl.store(winners + target, winner, is_output)
        elif SIZE > 1:
            pooled = tl.div_rn(pooled, SIZE * SIZE * 1.0)
        tl.store(output + target, pooled, is_output)
        if as_bytes is not None:
            tl.store(as_bytes + target, pooled > 0, is_output)
        corner += height * width * channels
        target += out_height * out_width * channels

    if last_membrane is not None:
        tl.store(last_membrane + window * channels + channel, membranes[0], exists)
    if counts is not None:
        tl.store(counts + tl.program_id(0), tl.sum(count.to(tl.int64)))
