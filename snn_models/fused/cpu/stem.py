"""The stem's convolution on the CPU, at a cost that follows the number of events."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from ..switch import first_order_only, may_fuse
from ..tensors import CPU_DTYPES, compute_dtype
from .kernels.launch import TYPE_CODES, empty, thread_count
from .kernels.simd import LANES
from .kernels.stem import FILTERS, STAMP_OUTPUTS, Stamping, stamp


def convolve_events(weight: Tensor, frames: Tensor) -> Tensor | None:
    """The 7×7 stride-2 convolution of frames (B, T, C, H, W), or None if it is not for these."""
    if not (may_fuse(frames, weight) and frames.is_cpu and weight.is_cpu):
        return None
    dtype = compute_dtype(weight)
    fits = weight.shape == (FILTERS, frames.shape[2], 7, 7)
    if not fits or frames.requires_grad or dtype not in CPU_DTYPES:
        return None
    events = (frames if frames.dtype in TYPE_CODES else frames.float()).flatten(0, 1)
    width = frames.shape[4]
    if width % LANES:
        events = functional.pad(events, (0, -width % LANES))
    output = _Stamp.apply(events.contiguous(), _stamps(weight.float()), (width + 1) // 2, dtype)
    return output.unflatten(0, frames.shape[:2]).movedim(-1, 2)


def _stamps(weight: Tensor) -> Tensor:
    """An even column meets taps 5, 3, 1 and none; an odd one taps 6, 4, 2 and 0."""
    taps = functional.pad(weight, (1, 0)).unflatten(3, (STAMP_OUTPUTS, 2)).flip(3)
    return taps.permute(1, 2, 4, 3, 0).contiguous()


def _run(events: Tensor, output: Tensor, stamps: Tensor, parts: int, *, backward: bool) -> None:
    frames, channels, height, width = events.shape
    scratch = empty((parts, width // 2 + STAMP_OUTPUTS, FILTERS))
    sizes = (frames, channels, height, width, output.shape[2])
    stamp(Stamping(*sizes, events, output, stamps, scratch, backward), parts)


class _Stamp(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, events: Tensor, stamps: Tensor, width: int, dtype: Any) -> Tensor:
        ctx.save_for_backward(events)
        ctx.stamps_shape = stamps.shape
        output = empty((len(events), (events.shape[2] + 1) // 2, width, FILTERS), dtype)
        _run(events, output, stamps, thread_count(), backward=False)
        return output

    @staticmethod
    @first_order_only
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        shares = empty((thread_count(), *ctx.stamps_shape)).zero_()
        _run(ctx.saved_tensors[0], grad.contiguous(), shares, len(shares), backward=True)
        return None, shares.sum(0), None, None
