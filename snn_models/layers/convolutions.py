"""Convolutions of (B, T, C, H, W) tensors."""

from typing import Any

import torch
from torch import Tensor, nn

from ..functional.steps import each_step, row_major
from ..fused.convolution import convolve
from ..fused.padding import safe_padding


class StepConv(nn.Conv2d):
    """A 2D convolution of each time step, padded so that stride 1 keeps the size."""

    def __init__(self, inputs: int, outputs: int, size: int, stride: int = 1, bias: bool = False):
        super().__init__(inputs, outputs, size, stride, padding=size // 2, bias=bias)
        nn.init.kaiming_normal_(self.weight, mode="fan_out", nonlinearity="relu")

    def forward(self, steps: Tensor) -> Tensor:
        return convolve_steps(self, steps)


class VolumeConv(nn.Conv3d):
    """A 3D convolution with time as its depth."""

    def __init__(self, inputs: int, outputs: int, size: int, stride: Any, padding: Any = None):
        super().__init__(inputs, outputs, size, stride, padding or size // 2, bias=False)
        nn.init.kaiming_normal_(self.weight, mode="fan_out", nonlinearity="relu")

    def forward(self, steps: Tensor) -> Tensor:
        volume = as_input_of(self.weight, steps).transpose(1, 2)
        volume = volume.contiguous(memory_format=torch.channels_last_3d)
        with safe_padding(self, volume):
            return super().forward(volume).transpose(1, 2)


def convolve_steps(conv: nn.Conv2d, steps: Tensor) -> Tensor:
    """What `nn.Conv2d.forward` gives for each time step."""
    if (output := convolve(conv, steps)) is not None:
        return output
    # Unlike `contiguous`, this gives a single channel too the strides of channels-last.
    steps = row_major(as_input_of(conv.weight, steps).movedim(2, -1)).movedim(-1, 2)
    with safe_padding(conv, steps):
        return each_step(lambda images: nn.Conv2d.forward(conv, images), steps)


def as_input_of(weight: Tensor, values: Tensor) -> Tensor:
    """Frames come in any dtype. Under autocast, half precision stays as it is."""
    is_half = values.dtype in (torch.bfloat16, torch.float16)
    if is_half and weight.dtype == torch.float32 and torch.is_autocast_enabled(values.device.type):
        return values
    return values.to(weight.dtype)
