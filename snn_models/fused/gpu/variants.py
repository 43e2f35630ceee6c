"""Layers of one variant run the same machine code, so a small one can stand for them all."""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from ...functional.dynamics import Dynamics
from ...functional.steps import Pool
from ...functional.surrogates import named_surrogate
from ..interface import Layer

MAX_TILE_WIDTH = 64
MAX_SPAN = 4  # eight would spill registers


def span(layer: Layer) -> int:
    """How many time steps the backward pass holds in registers."""
    return MAX_SPAN if layer.current.shape[1] > 1 else 1


def surrogate_name(layer: Layer) -> str | None:
    surrogate: Any = layer.dynamics.spike_grad
    return surrogate.name if layer.dynamics.negative_slope is None else None


class Variant(NamedTuple):
    device: torch.device
    dtypes: tuple[torch.dtype | None, ...]  # of the current, the shortcut and the membrane
    steps: int
    channels: int
    by_channel: tuple[bool, bool]  # the decay and the threshold
    surrogate: str | None
    reset: tuple[Any, ...]  # the rest of `Dynamics`
    pool: Pool | None
    has_norm: bool
    training: bool
    wanted: tuple[Any, ...]  # the rest of `Layer`

    @classmethod
    def of(cls, layer: Layer) -> "Variant":
        channels, held, dynamics = layer.current.shape[-1], span(layer), layer.dynamics
        if channels > MAX_TILE_WIDTH // 2:
            channels = MAX_TILE_WIDTH + (3 if channels % 16 else 16)
        return cls(
            layer.current.device,
            tuple(None if values is None else values.dtype for values in layer[:3]),
            2 * held + 1 if held == MAX_SPAN else held,
            channels,
            (len(dynamics.raw_decay) > 1, len(dynamics.threshold) > 1),
            surrogate_name(layer),
            dynamics[4:],
            layer.pool,
            layer.norm is not None,
            layer.training,
            layer[8:],
        )

    def example(self, generator: torch.Generator) -> Layer:
        """A small random layer. It leaves torch's own random numbers alone."""

        def uniform(low: float, high: float, *shape: int, dtype: Any = torch.float32) -> Tensor:
            values = torch.empty(shape, dtype=torch.float32, device="cpu")
            return values.uniform_(low, high, generator=generator).to(self.device, dtype)

        batch, channels, norm = 2, self.channels, None
        shape = (batch, self.steps, 5, 6, channels)
        current, shortcut, membrane = self.dtypes
        if self.has_norm:
            norm = nn.BatchNorm2d(channels, device=self.device, dtype=torch.float32)
            for values in (*norm.parameters(), norm.running_mean, norm.running_var):
                values.detach().copy_(uniform(0.2, 0.8, channels))  # type: ignore[union-attr]
        decay, threshold = (uniform(0.3, 0.9, channels if each else 1) for each in self.by_channel)
        return Layer(
            uniform(-1, 1.5, *shape, dtype=current),
            None if shortcut is None else uniform(0, 1.3, *shape, dtype=shortcut),
            None if membrane is None else uniform(-1, 1, batch, *shape[2:]),
            Dynamics(
                decay,
                threshold,
                None if self.surrogate else 0.2,
                named_surrogate(f"{self.surrogate or 'rectangle'}:1.5"),
                *self.reset,
            ),
            self.pool, norm, self.training, None, *self.wanted,
        )  # fmt: skip
