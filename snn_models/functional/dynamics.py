"""The neurons' mathematics in plain torch. Every fast path is held to this definition.

    u[t] = decay * u[t-1] * (1 - s[t-1]) + x[t]      with no gradient through the reset
    s[t] = u[t] > threshold

LIF sends s[t]. LIAF sends LeakyReLU(u[t]).
"""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

Step = Callable[[Tensor, Tensor], tuple[Tensor, Tensor]]
SpikeFunction = Callable[[Tensor], Tensor]


def rectangle(excess: Tensor) -> Tensor:
    """The paper's spike: 1 where `excess` > 0, with a gradient of 1 where |excess| < 0.5."""
    window = torch.where(excess.abs() < 0.5, excess, 0)
    return (excess > 0).to(excess.dtype) + (window - window.detach())


class Dynamics(NamedTuple):
    """A neuron's constants. `negative_slope` is None for LIF."""

    decay: Tensor
    threshold: Tensor
    negative_slope: float | None
    spike_grad: SpikeFunction = rectangle

    def step(self, current: Tensor, membrane: Tensor) -> tuple[Tensor, Tensor]:
        """What the neuron sends, and its new membrane."""
        membrane = self.decay * torch.where(membrane > self.threshold, 0, membrane) + current
        return self.send(membrane), membrane

    def send(self, membrane: Tensor) -> Tensor:
        if self.negative_slope is None:
            return self.spike_grad(membrane - self.threshold).to(membrane.dtype)
        return functional.leaky_relu(membrane, self.negative_slope)


def run_steps(step: Step, currents: Tensor) -> Tensor:
    """What a neuron at rest sends for currents (B, T, ...). Membranes are at least float32."""
    precise = currents.to(torch.promote_types(currents.dtype, torch.float32))
    membrane = torch.zeros_like(precise[:, 0])
    outputs = []
    for current in precise.unbind(1):
        output, membrane = step(current, membrane)
        outputs.append(output)
    return torch.stack(outputs, 1).to(currents.dtype)


def each_step(layer: Callable[[Tensor], Tensor], steps: Tensor) -> Tensor:
    """Apply a layer for (N, C, H, W) to (B, T, C, H, W)."""
    return layer(steps.flatten(0, 1)).unflatten(0, steps.shape[:2])


def max_pool(steps: Tensor) -> Tensor:
    """The stem's 3×3 pool of stride 2, without padding. It shrinks to fit a smaller input."""
    window = min(3, steps.shape[3]), min(3, steps.shape[4])
    return each_step(lambda images: functional.max_pool2d(images, window, 2), steps)
