"""The CPU's back end: numba kernels for the passes over a layer, and torch for each channel."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ...functional.normalization import SumOverProcesses, batch_statistics
from ...functional.steps import Pool
from ..interface import Fired, Gradients, Layer
from ..tensors import CPU_DTYPES
from .kernels import membranes, neurons, norm
from .kernels.launch import empty, thread_count
from .kernels.neurons import MEAN, SCALE
from .kernels.simd import LANES

DTYPES = CPU_DTYPES
_NO_POOL = Pool(1, 1)


def works_on(_device: torch.device) -> bool:
    return True


def forward(layer: Layer) -> Fired:
    current, dynamics = layer.current, layer.dynamics
    mean: Any = 0
    scale, bias, inverse_spread, samples = 1, 0, None, None
    if layer.norm is not None:
        mean, variance, bias = layer.norm.running_mean, layer.norm.running_var, layer.norm.bias
        if layer.training:
            samples, mean, variance = batch_statistics(layer.norm, _power_sums(current))
        inverse_spread = (variance.float() + layer.norm.eps).rsqrt()
        scale = layer.norm.weight * inverse_spread
    spike_grad: Any = dynamics.spike_grad
    shape = spike_grad.sharpness if dynamics.negative_slope is None else dynamics.negative_slope
    table = _table(current, mean, scale, bias, dynamics.decay, dynamics.threshold, shape)
    job = _job(layer, table, 2 * neurons.POOL_ROWS)
    size = (job.batch, job.steps, job.output_height, job.output_width, job.channels)
    job = job._replace(
        output=empty(size, current.dtype),
        output_bytes=empty(size, torch.uint8) if layer.with_bytes else None,
        winners=empty(size, torch.uint8) if layer.pool and not layer.pool.average else None,
        last_membrane=empty(current[:, 0].shape) if layer.with_membrane else None,
        sums=table.new_zeros(job.batch * size[2], job.padded) if layer.with_count else None,
    )
    neurons.fire(job, len(job.scratch))
    count = job.sums[:, : job.channels] if layer.with_count else None
    kept = table, inverse_spread, samples, job.winners
    return Fired(job.output, job.output_bytes, job.last_membrane, count, kept)


def backward(
    layer: Layer, kept: tuple[Any, ...], output_grad: Tensor, membrane_grad: Tensor | None
) -> Gradients:
    current, dynamics = layer.current, layer.dynamics
    table, inverse_spread, samples, winners = kept
    job = _job(layer, table, current.shape[1] + 2)
    job = job._replace(
        winners=winners,
        output=output_grad,
        last_membrane=membrane_grad,
        sums=empty((job.batch * job.height, 4, job.padded)),
        input_grad=empty(current.shape, current.dtype),
        membrane_grad=None if layer.membrane is None else empty(layer.membrane.shape),
    )
    neurons.fire_backward(job, len(job.scratch))
    sums, table = job.sums.sum(0)[:, : job.channels], table[:, : job.channels]
    decay, raw = dynamics.decay, dynamics.raw_decay
    decay_slope = decay * (1 - decay) if dynamics.decay_is_logit else decay == raw
    current_grad, weight_grad, bias_grad = job.input_grad, None, None
    if layer.norm is not None:
        offset = slope = 0
        if layer.training:  # the batch's mean and variance depend on the current too
            totals = SumOverProcesses.apply(sums[:2], layer.group) if layer.group else sums[:2]
            offset, slope = totals * table[SCALE] / samples.float()
            slope = slope * inverse_spread.square()
        if layer.shortcut is not None or job.channels != job.padded:
            current_grad = empty(current.shape, current.dtype)
        terms = _table(current, table[MEAN], table[SCALE], offset, slope)
        correction = norm.Correction(*_sizes(current), current, job.input_grad, terms, current_grad)
        norm.correct_gradient(correction, thread_count())
        weight_grad, bias_grad = sums[1] * inverse_spread, sums[0]
    return Gradients(
        current_grad,
        job.input_grad,
        job.membrane_grad,
        sums[2].sum_to_size(raw.shape) * decay_slope,
        sums[3].sum_to_size(dynamics.threshold.shape),
        weight_grad,
        bias_grad,
    )


def _sizes(current: Tensor) -> tuple[int, int, int]:
    """Pixels, channels, and channels in whole vectors."""
    channels = current.shape[-1]
    return math.prod(current.shape[:-1]), channels, channels + -channels % LANES


def _table(current: Tensor, *rows: Tensor | float) -> Tensor:
    _, channels, padded = _sizes(current)
    table = np.zeros((len(rows), padded), np.float32)
    for line, values in zip(table, rows, strict=True):
        line[:channels] = values.numpy(force=True) if isinstance(values, Tensor) else values
    return torch.from_numpy(table)


def _power_sums(current: Tensor) -> Tensor:
    """As `normalization.power_sums`."""
    pixels, channels, padded = _sizes(current)
    counts = np.minimum(pixels - np.arange(0.0, pixels, norm.CHUNK_PIXELS), norm.CHUNK_PIXELS)
    chunks = empty((len(counts), 3, padded))
    norm.chunk_moments(norm.Moments(pixels, channels, padded, current, chunks), thread_count())
    pivot, first, second = chunks.numpy()[..., :channels].astype(np.float64).swapaxes(0, 1)
    total = counts[:, None] * pivot + first
    squares = second + pivot * (total + first)
    return torch.from_numpy(np.stack([np.full(channels, pixels), total.sum(0), squares.sum(0)]))


def _job(layer: Layer, table: Tensor, scratch_rows: int) -> neurons.Firing:
    batch, steps, height, width, channels = layer.current.shape
    dynamics, pool, padded = layer.dynamics, layer.pool or _NO_POOL, table.shape[1]
    spike_grad: Any = dynamics.spike_grad
    is_analog = dynamics.negative_slope is not None
    return neurons.Firing(
        batch, steps, height, width, channels, padded, channels != padded,
        membranes.ANALOG if is_analog else membranes.SURROGATES.index(spike_grad.name),
        membranes.RESETS.index(dynamics.reset),
        not dynamics.reset_delay and dynamics.reset != "none",
        pool.size, pool.stride, pool.padding, pool.side(height), pool.side(width),
        layer.current, layer.shortcut, layer.membrane, table,
        empty((thread_count(), scratch_rows, width, padded)), scratch_rows,
        winners=None, output=None, last_membrane=None, sums=None,
    )  # fmt: skip
