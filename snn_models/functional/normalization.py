"""Batch statistics over batch, time and space, and over all processes for `SyncBatchNorm`."""

from typing import Any

import torch
from torch import Tensor, distributed, nn

from .steps import each_step

Norm = nn.BatchNorm1d | nn.BatchNorm2d | nn.BatchNorm3d | nn.SyncBatchNorm


def sync_group(norm: nn.Module | None) -> Any:
    """The processes that share this norm's statistics, or None if it stands alone."""
    if not (isinstance(norm, nn.SyncBatchNorm) and norm.training):
        return None
    if not (distributed.is_available() and distributed.is_initialized()):
        return None
    group = norm.process_group or distributed.group.WORLD
    return group if distributed.get_world_size(group) > 1 else None


class SumOverProcesses(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, values: Tensor, group: Any) -> Tensor:
        ctx.group = group
        total = values.clone(memory_format=torch.contiguous_format)
        distributed.all_reduce(total, group=group)
        return total

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        return SumOverProcesses.apply(grad, ctx.group), None


def power_sums(values: Tensor) -> Tensor:
    """float64 (3, C): the count, sum and sum of squares of each channel of (..., C) values."""
    flat = values.reshape(-1, values.shape[-1]).to(torch.promote_types(values.dtype, torch.float32))
    variance, mean = (moment.double() for moment in torch.var_mean(flat, 0, correction=0))
    return len(flat) * torch.stack([torch.ones_like(mean), mean, variance + mean * mean])


def batch_statistics(norm: Norm, sums: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Count, mean and variance from this process's `power_sums`. Updates the running ones."""
    if group := sync_group(norm):
        sums = SumOverProcesses.apply(sums, group)
    count, mean = sums[0], sums[1] / sums[0]
    variance = (sums[2] / count - mean * mean).clamp(min=0)
    if norm.track_running_stats and norm.running_mean is not None and norm.running_var is not None:
        with torch.no_grad():
            batches = norm.get_buffer("num_batches_tracked").add_(1)
            share = 1 / int(batches) if norm.momentum is None else norm.momentum
            unbiased = variance * count / (count - 1)
            norm.running_mean.lerp_(mean.to(norm.running_mean.dtype), share)
            norm.running_var.lerp_(unbiased.to(norm.running_var.dtype), share)
    return count, mean, variance


def normalise(norm: Any, steps: Tensor) -> Tensor:
    """`norm` applied to (B, T, C, ...). torch's `SyncBatchNorm` needs a GPU; this does not."""
    if steps.device.type != "cpu" or not sync_group(norm):
        return each_step(norm, steps)
    values = steps.movedim(2, -1)
    _, mean, variance = batch_statistics(norm, power_sums(values))
    dtype = torch.promote_types(steps.dtype, torch.float32)
    values = (values - mean.to(dtype)) * (variance + norm.eps).rsqrt().to(dtype)
    if norm.affine:
        values = values * norm.weight + norm.bias
    return values.to(steps.dtype).movedim(-1, 2)
