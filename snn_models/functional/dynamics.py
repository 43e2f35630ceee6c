"""The neurons' mathematics in plain torch. Every fast path is held to this definition.

    r[t] = m[t-1] > threshold                  no gradient passes it
    u[t] = decay * m[t-1] * (1 - r[t]) + x[t]            reset "zero"
    u[t] = decay * m[t-1] + x[t] - threshold * r[t]      reset "subtract"
    s[t] = u[t] > threshold                    with the surrogate's gradient

The membrane m[t] is u[t]. Without a reset delay, snnTorch resets it at once, and by s[t] - r[t],
which passes a gradient. A neuron sends s[t], or if it is analog, LeakyReLU(u[t]).
"""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from .surrogates import RECTANGLE, SpikeFunction


class Dynamics(NamedTuple):
    """A neuron's constants. The two tensors are as it holds them, and may be learnt."""

    raw_decay: Tensor
    threshold: Tensor
    negative_slope: float | None = None  # None sends spikes
    spike_grad: SpikeFunction = RECTANGLE  # a step at 0, whatever its gradient
    reset: str = "zero"  # or "subtract" or "none"
    reset_delay: bool = True  # always so for an analog neuron
    decay_is_logit: bool = False  # or else it is clamped to 0..1, as snnTorch's is

    @property
    def decay(self) -> Tensor:
        return self.raw_decay.sigmoid() if self.decay_is_logit else self.raw_decay.clamp(0, 1)

    def step(self, current: Tensor, membrane: Tensor) -> tuple[Tensor, Tensor]:
        """What the neuron sends in one time step, and its new membrane."""
        fired = membrane > self.threshold
        kept = torch.where(fired, 0, membrane) if self.reset == "zero" else membrane
        membrane = self.decay * kept + current
        if self.reset == "subtract":
            membrane = membrane - self.threshold * fired
        output = self.send(membrane)
        if not self.reset_delay and self.reset != "none":
            lost = membrane if self.reset == "zero" else self.threshold
            membrane = membrane - (output - fired.to(output.dtype)) * lost
        return output, membrane

    def send(self, membrane: Tensor) -> Tensor:
        if self.negative_slope is None:
            return self.spike_grad(membrane - self.threshold).to(membrane.dtype)
        return functional.leaky_relu(membrane, self.negative_slope)

    def run(self, currents: Tensor, membrane: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """`step` through currents (B, T, ...), from rest by default, in float32 at least."""
        precise = currents.to(torch.promote_types(currents.dtype, torch.float32))
        membrane = torch.zeros_like(precise[:, 0]) if membrane is None else membrane
        outputs = []
        for current in precise.unbind(1):
            output, membrane = self.step(current, membrane)
            outputs.append(output)
        outputs_dtype = currents.dtype if currents.is_floating_point() else precise.dtype
        return stack_steps(outputs).to(outputs_dtype), membrane


def stack_steps(steps: list[Tensor]) -> Tensor:
    """(B, T, C, ...) from each time step's (B, C, ...), channels-last as convolutions want it."""
    if steps[0].ndim < 3:
        return torch.stack(steps, 1)
    return torch.stack([step.movedim(1, -1) for step in steps], 1).movedim(-1, 2)
