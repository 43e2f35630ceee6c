"""The fused passes for the CPU: numba kernels behind the same four functions as `compiled`."""

import math

import numpy as np
import torch
from torch import Tensor

from ...functional.dynamics import Dynamics
from .kernels import neurons, norm
from .kernels.launch import empty, thread_count


def power_sums(current: Tensor) -> Tensor:
    pixels, channels = math.prod(current.shape[:-1]), current.shape[-1]
    counts = np.minimum(pixels - np.arange(0.0, pixels, norm.CHUNK_PIXELS), norm.CHUNK_PIXELS)
    chunks = empty((len(counts), 3, channels))
    norm.chunk_moments(norm.Moments(pixels, channels, current, chunks), thread_count())
    pivot, first, second = chunks.numpy().astype(np.float64).swapaxes(0, 1)
    total = counts[:, None] * pivot + first
    squares = second + pivot * (total + first)
    return torch.from_numpy(np.stack([np.full(channels, pixels), total.sum(0), squares.sum(0)]))


def _job(
    current: Tensor, shortcut: Tensor | None, affine: Tensor, dynamics: Dynamics
) -> neurons.Firing:
    batch, steps, height, width, channels = current.shape
    slope = dynamics.negative_slope
    constants = np.array([dynamics.decay.item(), dynamics.threshold.item(), slope or 0], np.float32)
    scratch = empty((thread_count(), steps + neurons.SPARE_ROWS, width, channels))
    return neurons.Firing(
        batch, steps, height, width, channels, current, shortcut, affine,
        torch.from_numpy(constants), slope is not None, scratch,
    )  # fmt: skip


def fire(
    current: Tensor, shortcut: Tensor | None, affine: Tensor, dynamics: Dynamics, pool: bool,
    with_bytes: bool,
) -> tuple[Tensor, Tensor | None, Tensor | None]:  # fmt: skip
    job = _job(current, shortcut, affine, dynamics)
    sides = ((job.height - 1) // 2, (job.width - 1) // 2) if pool else (job.height, job.width)
    shape = (job.batch, job.steps, *sides, job.channels)
    job = job._replace(
        output=empty(shape, current.dtype),
        output_bytes=empty(shape, torch.uint8) if with_bytes else None,
        winners=empty(shape, torch.uint8) if pool else None,
    )
    (neurons.fire_and_pool if pool else neurons.fire)(job, len(job.scratch))
    return job.output, job.output_bytes, job.winners


def fire_backward(
    current: Tensor, shortcut: Tensor | None, affine: Tensor, dynamics: Dynamics, _pool: bool,
    winners: Tensor | None, output_grad: Tensor,
) -> tuple[Tensor, Tensor, Tensor]:  # fmt: skip
    job = _job(current, shortcut, affine, dynamics)
    job = job._replace(
        winners=winners,
        output_grad=output_grad,
        input_grad=empty(current.shape, current.dtype),
        sums=empty((job.batch * job.height, 3, job.channels)),
    )
    neurons.fire_backward(job, len(job.scratch))
    sums = job.sums.sum(0)
    return job.input_grad, sums[:2], sums[2].sum()


def correct_gradient(current: Tensor, grad: Tensor, terms: Tensor, overwrite: bool) -> Tensor:
    result = grad if overwrite else empty(grad.shape, grad.dtype)
    pixels, channels = math.prod(current.shape[:-1]), current.shape[-1]
    job = norm.Correction(pixels, channels, current, grad, terms, result)
    norm.correct_gradient(job, thread_count())
    return result
