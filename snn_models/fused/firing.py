"""Batch norm, the shortcut's addition, all time steps of the neuron and a pool, as one operation.

It keeps only its input, and works out the membranes again on the way back.
"""

from functools import cache
from importlib import import_module
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from ..functional.dynamics import Dynamics
from ..functional.normalization import Norm, normalise, sync_group
from ..functional.steps import Pool
from ..functional.surrogates import RECTANGLE
from .interface import MAX_POOL_SIZE, Backend, Gradients, Layer
from .switch import first_order_only, is_sealed, is_watched, may_fuse
from .tensors import attach, attached, channels_last

BACKENDS = {"cpu": ".cpu.firing", "cuda": ".gpu.firing"}


class Result(NamedTuple):
    output: Tensor
    membrane: Tensor | None
    spikes: Tensor | None  # how many, before the pool


def why_plain(dynamics: Dynamics, device: torch.device, dtype: torch.dtype) -> str | None:
    """What keeps this neuron from the kernels, whatever its input's shape."""
    if not may_fuse():
        return "the fast paths are off"
    for values in (dynamics.raw_decay, dynamics.threshold):
        if max(values.shape, default=1) != values.numel():
            return "its beta or threshold varies within a channel"
    if device.type not in BACKENDS or not _backend(device).works_on(device):
        return f"no kernel runs on {device}"
    if dtype not in _backend(device).DTYPES:
        return f"no kernel takes {dtype} on {device}"
    return None


def fire(
    dynamics: Dynamics, current: Tensor, norm: Any = None, shortcut: Tensor | None = None,
    pool: Pool | None = None, membrane: Tensor | None = None, *, with_membrane: bool = False,
    with_count: bool = False, is_linear: bool = False,
) -> Result | None:  # fmt: skip
    """pool(neuron(norm(current) + shortcut)) of (B, T, C, ...), or None if no kernel fits.

    A norm or pool that the kernel cannot take runs before or after it. If `is_linear`, the
    gradient does not depend on the current, which is then not kept.
    """
    if not _fits(dynamics, current, shortcut, membrane):
        return None
    if norm is not None and not can_fuse_norm(norm, current):
        current, norm = normalise(norm, current), None
    is_stateless = membrane is None and not with_membrane
    own_pool = pool if pool and is_stateless and can_fuse_pool(pool, current) else None
    sends_spikes = dynamics.negative_slope is None and not (own_pool and own_pool.average)
    kept_shortcut = None if shortcut is None else attached(shortcut, "bytes")
    layer = Layer(
        _as_rows(current),
        None if shortcut is None else _as_rows(shortcut),
        None if membrane is None else _as_rows(membrane[:, None].float())[:, 0],
        dynamics._replace(
            raw_decay=dynamics.raw_decay.float().flatten(),
            threshold=dynamics.threshold.float().flatten(),
            spike_grad=dynamics.spike_grad if dynamics.negative_slope is None else RECTANGLE,
        ),
        own_pool,
        norm,
        norm is not None and norm.training,
        sync_group(norm),
        sends_spikes and current.ndim == 5 and torch.is_grad_enabled() and is_sealed(),
        with_membrane,
        with_count,
    )
    weights = (None, None) if norm is None else (norm.weight, norm.bias)
    output, as_bytes, membrane, count = _Fire.apply(
        *layer[:3], *layer.dynamics[:2], *weights, kept_shortcut, is_linear, layer
    )
    sides = output.shape[2:4] if own_pool else current.shape[3:]
    output = output.view(*current.shape[:2], *sides, -1).movedim(-1, 2)
    if as_bytes is not None:
        attach(output, "bytes", as_bytes)
    if count is not None:
        count = count.sum(dtype=torch.float64)
        if sends_spikes and not own_pool:
            attach(output, "total", count)
    if membrane is not None:
        membrane = membrane.view(len(current), *sides, -1).movedim(-1, 1)
    return Result(pool(output) if pool and not own_pool else output, membrane, count)


def can_fuse_norm(norm: Any, current: Tensor | None = None) -> bool:
    """Whether `norm` is an ordinary batch norm. torch's own reports anything that is amiss."""
    if type(norm) not in Norm.__args__ or is_watched(norm):
        return False
    parts = (norm.weight, norm.bias, norm.running_mean, norm.running_var)
    if not norm.track_running_stats or norm.momentum is None or not may_fuse(*parts):
        return False
    if any(part is None or part.dtype != torch.float32 for part in parts):
        return False
    ranks = {nn.BatchNorm1d: (3, 4), nn.BatchNorm2d: (5,), nn.BatchNorm3d: (6,)}
    return current is None or (
        (norm.weight.shape, norm.weight.device) == (current.shape[2:3], current.device)
        and current.ndim in ranks.get(type(norm), (current.ndim,))
        and (current.numel() > current.shape[2] or not norm.training or bool(sync_group(norm)))
    )


def can_fuse_pool(pool: Pool, current: Tensor | None = None) -> bool:
    return (
        2 <= pool.size <= MAX_POOL_SIZE
        and pool.stride <= pool.size
        and pool.padding <= (0 if pool.average else 1)
        and (current is None or (current.ndim == 5 and min(map(pool.side, current.shape[3:])) > 0))
    )


def pool_alone(pool: Pool, steps: Tensor) -> Tensor | None:
    """A pool that keeps a byte for each output, where torch's keeps its input and 8 bytes."""
    if not (may_fuse(steps) and can_fuse_pool(pool, steps)):
        return None
    zero = steps.new_zeros((), dtype=torch.float32)
    identity = Dynamics(zero, zero, negative_slope=1.0, reset="none")
    result = fire(identity, steps.flatten(0, 1)[:, None], pool=pool, is_linear=True)
    return None if result is None else result.output[:, 0].unflatten(0, steps.shape[:2])


def _backend(device: torch.device) -> Backend:
    return _load(BACKENDS[device.type])


@cache
def _load(name: str) -> Any:
    return import_module(name, __package__)


def _fits(
    dynamics: Dynamics, current: Tensor, shortcut: Tensor | None, membrane: Tensor | None
) -> bool:
    constants = dynamics.raw_decay, dynamics.threshold
    if not may_fuse(current, shortcut, membrane, *constants) or current.ndim < 3:
        return False
    if not current.numel() or why_plain(dynamics, current.device, current.dtype):
        return False
    if shortcut is not None and (
        (shortcut.shape, shortcut.device) != (current.shape, current.device)
        or shortcut.dtype not in _backend(current.device).DTYPES
    ):
        return False
    one_step = (len(current), *current.shape[2:])
    if membrane is not None and (membrane.shape, membrane.device) != (one_step, current.device):
        return False
    by_channel = (1, current.shape[2], *[1] * (current.ndim - 3))
    return all(
        values.device == current.device
        and values.ndim < current.ndim
        and (values.numel() == 1 or values.shape in (by_channel, by_channel[1:]))
        for values in constants
    )


def _as_rows(steps: Tensor) -> Tensor:
    """Contiguous (B, T, H, W, C) for (B, T, C, ...) of any rank."""
    width = steps.shape[-1] if steps.ndim > 3 else 1
    return channels_last(steps).view(*steps.shape[:2], -1, width, steps.shape[2])


class _Fire(torch.autograd.Function):
    """Its first arguments are the tensors that `Gradients` lists."""

    @staticmethod
    def forward(ctx: Any, *arguments: Any) -> tuple[Tensor | None, ...]:
        *_, shortcut_bytes, is_linear, layer = arguments
        if shortcut_bytes is not None:
            layer = layer._replace(shortcut=shortcut_bytes)
        fired = _backend(layer.current.device).forward(layer)
        current = layer.current
        current = current.new_zeros(()).expand_as(current) if is_linear else current
        ctx.save_for_backward(current, *layer[1:3], *layer.dynamics[:2], *fired.kept)
        ctx.constants, ctx.settings = layer.dynamics[2:], layer[4:]
        ctx.output = fired.output.shape, fired.output.dtype
        ctx.mark_non_differentiable(*(t for t in (fired.as_bytes, fired.spikes) if t is not None))
        ctx.set_materialize_grads(False)
        return fired[:4]

    @staticmethod
    @first_order_only
    def backward(ctx: Any, *grads: Tensor | None) -> tuple[Tensor | None, ...]:
        output_grad, _, membrane_grad, _ = grads
        current, shortcut, membrane, decay, threshold, *kept = ctx.saved_tensors
        dynamics = Dynamics(decay, threshold, *ctx.constants)
        if output_grad is None:
            output_grad = current.new_zeros(ctx.output[0], dtype=ctx.output[1])
        found: Gradients = _backend(current.device).backward(
            Layer(current.contiguous(), shortcut, membrane, dynamics, *ctx.settings),
            tuple(kept),
            output_grad.contiguous(),
            None if membrane_grad is None else membrane_grad.contiguous(),
        )
        wanted = zip((*found, None, None, None), ctx.needs_input_grad, strict=True)
        return tuple(grad if is_needed else None for grad, is_needed in wanted)
