"""Convolution that keeps spikes as bytes, and takes Winograd's short cut where that is faster."""

from itertools import product
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from .cpu import stem as cpu_stem
from .cpu import winograd
from .gpu import stem as gpu_stem
from .padding import must_pad_first
from .switch import first_order_only, may_fuse
from .tensors import CPU_DTYPES, attached, channels_last, compute_dtype

_SMALL_FRAME_PIXELS = 256


def convolve(conv: nn.Conv2d, steps: Tensor) -> Tensor | None:
    """`conv` of each time step of (B, T, C, H, W), or None if torch's is as good."""
    settings = (conv.dilation, conv.groups, conv.padding_mode, type(conv.padding))
    if not may_fuse(steps, conv.weight) or settings != ((1, 1), 1, "zeros", tuple):
        return None
    if steps.ndim != 5 or not steps.numel() or steps.shape[2] != conv.weight.shape[1]:
        return None
    is_stem = (conv.stride, conv.padding, conv.in_channels) == ((2, 2), (3, 3), 2)
    stem = cpu_stem if steps.is_cpu else gpu_stem
    output = stem.convolve_events(conv.weight, steps) if is_stem else _without_bias(conv, steps)
    if output is None or conv.bias is None:
        return output
    return output + conv.bias.to(output.dtype).view(-1, 1, 1)


def _without_bias(conv: nn.Conv2d, steps: Tensor) -> Tensor | None:
    weight = conv.weight
    dtype, as_bytes = compute_dtype(weight), attached(steps, "bytes")
    is_3x3_on_cpu = (
        (conv.kernel_size, conv.padding) == ((3, 3), (1, 1))
        and conv.stride in ((1, 1), (2, 2))
        and steps.is_cpu
        and weight.is_cpu
        and {dtype, steps.dtype} <= set(CPU_DTYPES)
    )
    stride, (height, width) = conv.stride[0], steps.shape[3:]
    if is_3x3_on_cpu and max(height, width) <= 2 * stride:
        return _by_taps(steps.to(dtype), weight.to(dtype), stride)
    if must_pad_first(conv, steps):
        return None
    use_winograd = (
        is_3x3_on_cpu
        and stride == 1
        and winograd.pays_off(len(steps) * steps.shape[1], height, width, weight, dtype)
    )
    is_small_frame = steps.shape[:2] == (1, 1) and height * width <= _SMALL_FRAME_PIXELS
    if is_3x3_on_cpu and is_small_frame and not (use_winograd or torch.is_grad_enabled()):
        # Channels-last, torch would take longer to rearrange the weight than to apply it.
        return torch.conv2d(steps[0].to(dtype).contiguous(), weight, None, stride, 1)[None]
    if not use_winograd and as_bytes is None:
        return None
    images = channels_last(steps).flatten(0, 1)
    kept = images.detach() if as_bytes is None else as_bytes.flatten(0, 1)
    if use_winograd:
        output = _Winograd.apply(images, weight.float(), kept, dtype)
    else:
        output = _Direct.apply(images.to(dtype), weight.to(dtype), kept, conv.stride, conv.padding)
        output = output.movedim(1, -1)  # here, as a view made inside could not be changed in place
    return output.unflatten(0, steps.shape[:2]).movedim(-1, 2)


def _by_taps(steps: Tensor, weight: Tensor, stride: int) -> Tensor:
    """For tiny maps, where most taps meet padding: a product for each that does not."""
    height, width = steps.shape[3:]
    taps = weight.flatten(2).movedim(2, 0).contiguous().unbind()
    pixels = steps.flatten(3).movedim(3, 0).contiguous().unbind()
    rows, columns = range(0, height, stride), range(0, width, stride)
    outputs = []
    for y, x in product(rows, columns):
        products = [
            functional.linear(pixels[(y + dy) * width + x + dx], tap)
            for tap, (dy, dx) in zip(taps, product((-1, 0, 1), repeat=2), strict=True)
            if 0 <= y + dy < height and 0 <= x + dx < width
        ]
        outputs.append(sum(products[1:], products[0]))
    return torch.stack(outputs, 2).unflatten(2, (len(rows), len(columns))).movedim(-1, 2)


class _Winograd(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, images: Tensor, weight: Tensor, kept: Tensor, dtype: Any) -> Tensor:
        ctx.save_for_backward(kept, weight)
        ctx.input_dtype = images.dtype
        return winograd.convolve(kept, weight, dtype, transposed=False)

    @staticmethod
    @first_order_only
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        kept, weight = ctx.saved_tensors
        grad, input_grad, weight_grad = grad.contiguous(), None, None
        if ctx.needs_input_grad[1]:
            weight_grad = winograd.weight_gradient(kept, grad)
        if ctx.needs_input_grad[0]:
            input_grad = winograd.convolve(grad, weight, ctx.input_dtype, transposed=True)
        return input_grad, weight_grad, None, None


class _Direct(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, images: Tensor, weight: Tensor, kept: Tensor, stride: Any, padding: Any
    ) -> Tensor:
        ctx.save_for_backward(kept, weight)
        ctx.stride, ctx.padding = stride, padding
        return torch.conv2d(images.movedim(-1, 1), weight, None, stride, padding)

    @staticmethod
    @first_order_only
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        kept, weight = ctx.saved_tensors
        input_grad, weight_grad, _ = torch.ops.aten.convolution_backward(
            grad, kept.to(weight.dtype).movedim(-1, 1), weight, None,
            ctx.stride, ctx.padding, (1, 1), False, (0, 0), 1, (*ctx.needs_input_grad[:2], False),
        )  # fmt: skip
        input_grad = None if input_grad is None else input_grad.movedim(1, -1)
        if weight_grad is not None and weight_grad.stride() != weight.stride():
            # In the weight's own strides, which DistributedDataParallel expects.
            weight_grad = torch.empty_like(weight).copy_(weight_grad)
        return input_grad, weight_grad, None, None, None
