"""Batch norm, the shortcut's addition, all steps of the neuron and pooling, as one operation.

It keeps only the convolution's output, and works out the membranes again on the way back.
"""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from ..functional.dynamics import Dynamics, rectangle
from ..functional.normalization import SumOverProcesses, batch_statistics, sync_group
from .cpu import firing as cpu
from .cpu.kernels.simd import LANES
from .gpu import compiled
from .switch import first_order_only, may_fuse
from .tensors import CPU_DTYPES, attach_bytes, attached_bytes, channels_last

_GPU_DTYPES = (*CPU_DTYPES, torch.float16)


class _Plan(NamedTuple):
    backend: Any
    dynamics: Dynamics
    norm: Any
    pool: bool
    with_bytes: bool


def choose_backend(current: Tensor, shortcut: Tensor | None, dynamics: Dynamics) -> Any:
    """The module whose passes fit these arguments, or None for the plain definition."""
    if not may_fuse(current, shortcut):
        return None
    if dynamics.negative_slope is None and dynamics.spike_grad is not rectangle:
        return None
    if dynamics.decay.ndim or dynamics.threshold.ndim or dynamics.threshold.requires_grad:
        return None
    other = current if shortcut is None else shortcut
    if (other.shape, other.device) != (current.shape, current.device):
        return None
    dtypes = {current.dtype, other.dtype}
    if current.is_cpu and dtypes <= set(CPU_DTYPES) and current.shape[2] % LANES == 0:
        return cpu
    if current.is_cuda and dtypes <= set(_GPU_DTYPES) and compiled.works_on(current.device):
        return compiled
    return None


def can_fuse(norm: Any, current: Tensor) -> bool:
    """Whether `norm` is an ordinary batch norm. torch's own reports anything that is amiss."""
    return (
        type(norm) in (nn.BatchNorm2d, nn.SyncBatchNorm)
        and norm.track_running_stats
        and all(part is not None for part in (norm.weight, norm.bias, norm.running_mean))
        and may_fuse(norm.weight, norm.bias)
        and (norm.weight.shape, norm.weight.device) == (current.shape[2:3], current.device)
        and (current.numel() > current.shape[2] or sync_group(norm) is not None)
    )


def fire(
    backend: Any, dynamics: Dynamics, current: Tensor, norm: Any, shortcut: Tensor | None,
    pool: bool,
) -> Tensor:  # fmt: skip
    """What the neuron sends for norm(current) + shortcut, both (B, T, C, H, W)."""
    weight, bias = (None, None) if norm is None else (norm.weight.float(), norm.bias.float())
    kept = None
    if shortcut is not None:
        kept, shortcut = attached_bytes(shortcut), channels_last(shortcut)
        kept = shortcut.detach() if kept is None else kept
    decay, slope = dynamics.decay.float(), dynamics.negative_slope
    constants = Dynamics(decay.detach(), dynamics.threshold.float(), slope)
    plan = _Plan(backend, constants, norm, pool, slope is None and torch.is_grad_enabled())
    output, as_bytes = _Fire.apply(
        channels_last(current), shortcut, weight, bias, decay, kept, plan
    )
    output = output.movedim(-1, 2)
    if as_bytes is not None and not output.is_inference():
        attach_bytes(output, as_bytes)
    return output


class _Fire(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, current: Tensor, _shortcut: Tensor | None, weight: Tensor, bias: Tensor,
        _decay: Tensor, kept: Tensor | None, plan: _Plan,
    ) -> tuple[Tensor, Tensor | None]:  # fmt: skip
        norm, count = plan.norm, None
        if norm is None:
            inverse_spread = current.new_ones(current.shape[-1], dtype=torch.float32)
            mean = bias = torch.zeros_like(inverse_spread)
            weight = inverse_spread
        else:
            mean, variance = norm.running_mean, norm.running_var
            if norm.training:
                count, mean, variance = batch_statistics(norm, plan.backend.power_sums(current))
            inverse_spread = (variance.float() + norm.eps).rsqrt()
        affine = torch.stack([mean.float(), weight * inverse_spread, bias])
        output, as_bytes, winners = plan.backend.fire(
            current, kept, affine, plan.dynamics, plan.pool, plan.with_bytes
        )
        ctx.save_for_backward(current, kept, affine, inverse_spread, count, winners)
        ctx.plan, ctx.group = plan, sync_group(norm)
        ctx.set_materialize_grads(False)
        return output, as_bytes

    @staticmethod
    @first_order_only
    def backward(ctx: Any, output_grad: Tensor | None, _: None) -> tuple[Tensor | None, ...]:
        if output_grad is None:
            return (None,) * 7
        current, kept, affine, inverse_spread, count, winners = ctx.saved_tensors
        plan, (mean, scale, _bias) = ctx.plan, affine
        grad, sums, decay_grad = plan.backend.fire_backward(
            current, kept, affine, plan.dynamics, plan.pool, winners, output_grad.contiguous()
        )
        if count is None:
            offset = slope = torch.zeros_like(mean)
        else:  # the batch's mean and variance depend on the current too
            totals = SumOverProcesses.apply(sums, ctx.group) if ctx.group else sums
            offset, slope = totals * scale / count.float()
            slope = slope * inverse_spread.square()
        terms = torch.stack([mean, scale, offset, slope])
        current_grad = plan.backend.correct_gradient(current, grad, terms, kept is None)
        grads = (current_grad, grad, sums[1] * inverse_spread, sums[0], decay_grad, None, None)
        return tuple(
            g if needed else None for g, needed in zip(grads, ctx.needs_input_grad, strict=True)
        )
