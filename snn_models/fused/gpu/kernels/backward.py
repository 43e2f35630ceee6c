"""Back through the pool and all time steps in one pass, which works out the membranes again."""

import triton
import triton.language as tl

from .neuron import constant, decay_and_slope, load_or_zeros, neuron_input, step, step_back
from .norm import norm_terms, table_row
from .tiles import column_sums, locate, place


@triton.jit
def windows_over(
    sample, y, x, exists, channel, steps, height, width, channels,
    SIZE: tl.constexpr, STRIDE: tl.constexpr, PADDING: tl.constexpr,
):  # fmt: skip
    """(offset, mask, tap) of each window that may hold these pixels, and an output plane's size."""
    out_height = (height + 2 * PADDING - SIZE) // STRIDE + 1
    out_width = (width + 2 * PADDING - SIZE) // STRIDE + 1
    windows = ()
    for up in tl.static_range((SIZE + STRIDE - 1) // STRIDE):
        for back in tl.static_range((SIZE + STRIDE - 1) // STRIDE):
            row, column = (y + PADDING) // STRIDE - up, (x + PADDING) // STRIDE - back
            down, across = y + PADDING - row * STRIDE, x + PADDING - column * STRIDE
            mask = exists & (row >= 0) & (row < out_height) & (down < SIZE)
            mask &= (column >= 0) & (column < out_width) & (across < SIZE)
            at = ((sample * steps * out_height + row) * out_width + column) * channels + channel
            windows += ((at, mask, (down * SIZE + across).to(tl.uint8)),)
    return windows, out_height * out_width * channels


@triton.jit
def unpool(output_grad, winners, windows, offset, is_due, SIZE: tl.constexpr):
    """The gradient of what the neurons sent in one time step."""
    total = tl.zeros(windows[0][0].shape, tl.float32)
    for index in tl.static_range(len(windows)):
        at, mask, tap = windows[index]
        grad = tl.load(output_grad + offset + at, mask & is_due, 0).to(tl.float32)
        if winners is not None:
            grad = tl.where(tl.load(winners + offset + at, mask & is_due, 0) == tap, grad, 0.0)
        elif SIZE > 1:
            grad *= 1 / (SIZE * SIZE)
        total += grad
    return total


@triton.jit
def store_share(shares, values, part, channel, channels, BY_CHANNEL: tl.constexpr):
    """This program's share of a parameter's gradient, in (parts, C) or else (programs, 1)."""
    if BY_CHANNEL:
        tl.store(shares + part * channels + channel, tl.sum(values, 0)[None, :], channel < channels)
    else:
        tl.store(shares + tl.program_id(0), tl.sum(values))


@triton.jit(do_not_specialize=["batch", "steps", "height", "width"])
def fire_backward(
    current, shortcut, first_membrane, raw_decay, thresholds, table,
    winners, output_grad, last_grad, waypoints, input_grad, shortcut_grad, first_grad,
    decay_shares, threshold_shares, norm_shares,
    batch, steps, height, width, channels, steepness, SURROGATE: tl.constexpr,
    RESET: tl.constexpr, DELAYED: tl.constexpr, IS_LOGIT: tl.constexpr,
    DECAYS: tl.constexpr, THRESHOLDS: tl.constexpr,
    SIZE: tl.constexpr, STRIDE: tl.constexpr, PADDING: tl.constexpr,
    SCALED: tl.constexpr, SPAN: tl.constexpr, ROWS: tl.constexpr, WIDTH: tl.constexpr,
):  # fmt: skip
    """Registers hold the membranes of SPAN time steps at a time, so any number can be run.

    A program's `waypoints` hold the membranes that begin each span but the first and the last.
    `input_grad` is that of the neuron's input, or if SCALED, of the current before a fixed norm.
    """
    part, parts, channel = place(channels, WIDTH)
    norm = norm_terms(table, channel, channels)
    decay, decay_slope = decay_and_slope(constant(raw_decay, channel, channels, DECAYS), IS_LOGIT)
    threshold = constant(thresholds, channel, channels, THRESHOLDS)
    height, width = height.to(tl.int64), width.to(tl.int64)
    plane, spans = height * width * channels, (steps + SPAN - 1) // SPAN
    row = tl.arange(0, ROWS)[:, None]
    last = tl.zeros_like(row) + steps - 1  # as a block: the interpreter mistypes a scalar mask
    waypoints += tl.program_id(0).to(tl.int64) * (spans - 2) * (ROWS * WIDTH)
    lane = row * WIDTH + tl.arange(0, WIDTH)[None, :]
    zeros = tl.zeros((ROWS, WIDTH), tl.float32)
    decay_sum, threshold_sum, weight_sum, bias_sum = zeros, zeros, zeros, zeros

    for start in range(part * ROWS, batch * height * width, parts * ROWS):
        pixel = start + row.to(tl.int64)
        sample, y, x = locate(pixel, height, width)
        exists = (sample < batch) & (channel < channels)
        origin = ((sample * steps * height + y) * width + x) * channels + channel
        windows, out_plane = windows_over(
            sample, y, x, exists, channel, steps, height, width, channels, SIZE, STRIDE, PADDING
        )
        membrane = load_or_zeros(first_membrane, pixel * channels + channel, exists)
        for span in range(spans - 1):
            if span > 0:
                tl.store(waypoints + (span - 1) * (ROWS * WIDTH) + lane, membrane)
            for index in tl.static_range(SPAN):
                at = origin + (span * SPAN + index) * plane
                total, _ = neuron_input(current, shortcut, table, norm, at, exists)
                _, membrane = step(total, membrane, decay, threshold, RESET, DELAYED)

        membrane_grad = zeros
        for done in range(spans):
            span = spans - 1 - done
            history = ()
            for index in tl.static_range(SPAN):
                time = span * SPAN + index
                at, mask = origin + time * plane, exists & (time <= last)
                total, centred = neuron_input(current, shortcut, table, norm, at, mask)
                offset = time * out_plane
                sent_grad = unpool(output_grad, winners, windows, offset, time <= last, SIZE)
                charged, after = step(total, membrane, decay, threshold, RESET, DELAYED)
                history += ((membrane, charged, centred, sent_grad),)
                membrane = after
            # Time steps past the last get no gradient, and so pass none on.
            for index in tl.static_range(SPAN - 1, -1, -1):
                time = span * SPAN + index
                at, mask = origin + time * plane, exists & (time <= last)
                before, charged, centred, sent_grad = history[index]
                if last_grad is not None:
                    is_last = exists & (time == last)
                    membrane_grad += tl.load(last_grad + pixel * channels + channel, is_last, 0)
                grad, membrane_grad, decay_grad, threshold_grad = step_back(
                    sent_grad, membrane_grad, before, charged, decay, threshold, steepness,
                    RESET, DELAYED, SURROGATE,
                )  # fmt: skip
                decay_sum += tl.where(mask, decay_grad, 0.0)
                threshold_sum += threshold_grad
                weight_sum = tl.fma(grad, centred, weight_sum)
                bias_sum += grad
                tl.store(input_grad + at, grad * norm[1] if SCALED else grad, mask)
                if shortcut_grad is not None:
                    tl.store(shortcut_grad + at, grad, mask)
            if span == 1:
                membrane = load_or_zeros(first_membrane, pixel * channels + channel, exists)
            elif span > 1:  # the thread that reads a waypoint need not be the one that wrote it
                tl.debug_barrier()
                membrane = tl.load(waypoints + (span - 2) * (ROWS * WIDTH) + lane)
                tl.debug_barrier()
        if first_grad is not None:
            tl.store(first_grad + pixel * channels + channel, membrane_grad, exists)

    store_share(decay_shares, decay_sum * decay_slope, part, channel, channels, DECAYS)
    store_share(threshold_shares, threshold_sum, part, channel, channels, THRESHOLDS)
    if table is not None:
        weight_sum *= table_row(table, 1, channel, channels)
        store_share(norm_shares, weight_sum, 2 * part, channel, channels, True)
        store_share(norm_shares, bias_sum, 2 * part + 1, channel, channels, True)


@triton.jit
def add_up(shares, grad, parts, programs, columns, column, ROWS: tl.constexpr):
    if tl.program_id(0) * column.shape[1] < columns:
        rows = tl.where(columns == 1, programs, parts)
        total = column_sums(shares, rows, columns, column, columns, ROWS)
        tl.store(grad + column, total, column < columns)


@triton.jit(do_not_specialize=["decays", "thresholds", "parts", "programs", "columns"])
def add_shares(
    decay_shares, threshold_shares, norm_shares, decay_grad, threshold_grad, norm_grads,
    decays, thresholds, parts, programs, columns, ROWS: tl.constexpr, WIDTH: tl.constexpr,
):  # fmt: skip
    """The parameters' gradients. Atomic additions would save this launch, but vary by run."""
    _, _, column = place(columns, WIDTH)
    add_up(decay_shares, decay_grad, parts, programs, decays, column, ROWS)
    add_up(threshold_shares, threshold_grad, parts, programs, thresholds, column, ROWS)
    if norm_shares is not None:
        add_up(norm_shares, norm_grads, parts, programs, columns, column, ROWS)
