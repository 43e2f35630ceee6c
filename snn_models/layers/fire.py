"""Layers for (B, T, C, H, W) tensors. Each takes a fast path where it can, else plain torch."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from ..functional.dynamics import Dynamics, each_step, max_pool, run_steps
from ..functional.normalization import normalise
from ..fused import firing
from ..fused.convolution import convolve
from ..fused.cpu.stem import convolve_events
from ..fused.tensors import compute_dtype
from .neurons import LIAF, LIF, Neuron


class StepConv(nn.Conv2d):
    """A 2D convolution of each step, padded so that stride 1 keeps the size."""

    def __init__(self, inputs: int, outputs: int, size: int, stride: int, bias: bool = False):
        super().__init__(inputs, outputs, size, stride, padding=size // 2, bias=bias)

    def forward(self, steps: Tensor) -> Tensor:
        settings = (self.dilation, self.groups, self.padding_mode, type(self.padding))
        output = self._fast(steps) if settings == ((1, 1), 1, "zeros", tuple) else None
        if output is None:
            return each_step(self._plain, steps)
        return output if self.bias is None else output + self.bias.to(output.dtype).view(-1, 1, 1)

    def _fast(self, steps: Tensor) -> Tensor | None:
        return convolve(self, steps)

    def _plain(self, images: Tensor) -> Tensor:
        images = _as_input_of(self, images).contiguous(memory_format=torch.channels_last)
        return super().forward(images)


class EventConv(StepConv):
    """The spiking stem's convolution, whose input is nearly all zeros."""

    def __init__(self, inputs: int, bias: bool = False) -> None:
        super().__init__(inputs, 64, 7, 2, bias)

    def _fast(self, steps: Tensor) -> Tensor | None:
        is_usual = (self.stride, self.padding) == ((2, 2), (3, 3))
        return convolve_events(self.weight, steps) if is_usual else None


class VolumeConv(nn.Conv3d):
    """A 3D convolution with time as its depth."""

    def __init__(self, inputs: int, outputs: int, size: int, stride: Any, padding: Any = None):
        super().__init__(inputs, outputs, size, stride, padding or size // 2, bias=False)

    def forward(self, steps: Tensor) -> Tensor:
        volume = _as_input_of(self, steps).transpose(1, 2)
        padding: Any = self.padding
        if volume.is_cpu and any(padding) and compute_dtype(self.weight).itemsize == 2:
            # With padding of its own, oneDNN's half-precision weight gradient reads unset memory.
            volume = functional.pad(volume, [side for side in padding[::-1] for _ in range(2)])
            padding = 0
        volume = volume.contiguous(memory_format=torch.channels_last_3d)
        output = functional.conv3d(
            volume, self.weight, self.bias, self.stride, padding, self.dilation, self.groups
        )
        return output.transpose(1, 2)


class Activation(nn.Module):
    """The activation of `norm(current) + shortcut`, then the spiking stem's pool if asked for.

    The norm is an argument, not a child, so that it stays an ordinary module of the network,
    which `SyncBatchNorm.convert_sync_batchnorm` can replace.
    """

    def forward(
        self, current: Tensor, norm: nn.Module | None = None, shortcut: Tensor | None = None,
        pool: bool = False,
    ) -> Tensor:  # fmt: skip
        dynamics = self._fusable_dynamics(current)
        backend = dynamics and firing.choose_backend(current, shortcut, dynamics)
        if norm is not None and not (
            backend and firing.can_fuse(norm, current) and not is_watched(norm)
        ):
            current, norm = normalise(norm, current), None
        if dynamics and backend:
            fuse_pool = pool and min(current.shape[3:]) >= 3
            output = firing.fire(backend, dynamics, current, norm, shortcut, fuse_pool)
            if self._forward_hooks:  # may change the spikes in ways that their bytes would miss
                output = output.view_as(output)
            return max_pool(output) if pool and not fuse_pool else output
        output = self._plain(current if shortcut is None else current + shortcut)
        return max_pool(output) if pool else output

    def _fusable_dynamics(self, current: Tensor) -> Dynamics | None:
        raise NotImplementedError

    def _plain(self, currents: Tensor) -> Tensor:
        raise NotImplementedError


class Fire(Activation):
    """Runs a neuron from rest through all steps."""

    def __init__(self, neuron: Neuron) -> None:
        super().__init__()
        self.neuron = neuron

    def _fusable_dynamics(self, current: Tensor) -> Dynamics | None:
        if type(self.neuron) in (LIF, LIAF) and not is_watched(self.neuron):
            return self.neuron.dynamics()
        return None

    def _plain(self, currents: Tensor) -> Tensor:
        # Steps are stacked channels-last, as the next convolution wants them.
        def step(current: Tensor, membrane: Tensor) -> tuple[Tensor, Tensor]:
            output, membrane = self.neuron(current.movedim(-1, 1), membrane.movedim(-1, 1))
            return output.movedim(1, -1), membrane.movedim(1, -1)

        return run_steps(step, currents.movedim(2, -1)).movedim(-1, 2)


class Rectify(Activation):
    """ReLU, which is a LIAF neuron with no memory and no negative slope."""

    def _fusable_dynamics(self, current: Tensor) -> Dynamics | None:
        zero = current.new_zeros(())
        return Dynamics(zero, zero, 0.0) if current.is_cpu else None

    def _plain(self, currents: Tensor) -> Tensor:
        return currents.relu()


class Shortcut(nn.Sequential):
    """A convolution and its norm."""

    def forward(self, steps: Tensor) -> Tensor:
        conv, norm = self
        return normalise(norm, conv(steps))


def _as_input_of(conv: nn.Conv2d | nn.Conv3d, values: Tensor) -> Tensor:
    """Frames come in any dtype. Under autocast, half precision stays as it is."""
    is_half = values.dtype in (torch.bfloat16, torch.float16)
    if (
        is_half
        and conv.weight.dtype == torch.float32
        and torch.is_autocast_enabled(values.device.type)
    ):
        return values
    return values.to(conv.weight.dtype)


def is_watched(module: nn.Module) -> bool:
    """A module with hooks must really be called."""
    own = module._forward_hooks or module._forward_pre_hooks or module._backward_hooks
    return bool(own or nn.modules.module._global_forward_hooks)
