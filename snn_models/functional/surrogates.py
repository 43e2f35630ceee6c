"""Spikes, and the gradients that stand in for theirs. All are finite everywhere."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

SpikeFunction = Callable[[Tensor], Tensor]

# Each name's usual sharpness k, and its slope where the membrane is x above the threshold.
# The last four are snnTorch's, whose `triangular` is a triangle's derivative, not a triangle.
SLOPES: dict[str, tuple[float, Callable[[Tensor, float], Tensor]]] = {
    "rectangle": (1.0, lambda x, k: k * ((k * x).abs() < 0.5)),
    "triangle": (1.0, lambda x, k: k * (1 - (k * x).abs()).clamp(min=0)),
    "atan": (2.0, lambda x, k: k / 2 / (1 + (math.pi / 2 * k * x) ** 2)),
    "sigmoid": (25.0, lambda x, k: k * (k * x).sigmoid() * (-k * x).sigmoid()),
    "fast_sigmoid": (25.0, lambda x, k: 1 / (1 + k * x.abs()) ** 2),
    "triangular": (1.0, lambda x, k: k * (1 - 2 * (x >= 0))),
}


@dataclass(frozen=True)
class Surrogate:
    """1 where `excess` > 0, with one of `SLOPES` for a gradient."""

    name: str
    sharpness: float

    def __call__(self, excess: Tensor) -> Tensor:
        spikes = (excess > 0).to(excess.dtype)
        if not torch.is_grad_enabled():
            return spikes
        finite = torch.where(excess.isfinite(), excess, 0)
        slope = SLOPES[self.name][1](finite.detach(), self.sharpness).to(excess.dtype)
        return spikes + slope * (finite - finite.detach())


RECTANGLE = Surrogate("rectangle", 1.0)


def named_surrogate(text: str) -> Surrogate:
    """From a name, or a name and a sharpness: "atan" or "atan:4"."""
    name, colon, number = (part.strip() for part in text.lower().partition(":"))
    try:
        sharpness = float(number) if colon else SLOPES[name][0]
    except (KeyError, ValueError):
        sharpness = math.nan
    if name not in SLOPES or not 0 < sharpness < math.inf:
        raise ValueError(
            f"spike_grad is one of {', '.join(SLOPES)}, with or without a sharpness above 0 as in "
            f"'atan:4', not {text!r}"
        )
    return Surrogate(name, sharpness)


def recognised(function: SpikeFunction) -> SpikeFunction:
    """Our equal of one of snnTorch's surrogates, which are closures, or else `function`."""
    maker, _, inner = getattr(function, "__qualname__", "").partition(".<locals>.")
    if inner and maker in SLOPES and function.__module__ == "snntorch.surrogate":
        (sharpness,) = (cell.cell_contents for cell in function.__closure__ or ())
        if isinstance(sharpness, int | float) and sharpness > 0:
            return Surrogate(maker, float(sharpness))
    return function
