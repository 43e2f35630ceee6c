"""What a back end is given and gives back. `cpu.firing` and `gpu.firing` are the back ends.

Tensors are contiguous (B, T, H, W, C), of any positive sizes; membranes are float32 (B, H, W, C).
"""

from typing import Any, NamedTuple, Protocol

import torch
from torch import Tensor

from ..functional.dynamics import Dynamics
from ..functional.steps import Pool

MAX_POOL_SIZE = 3


class Layer(NamedTuple):
    """pool(neuron(norm(current) + shortcut)), for all time steps."""

    current: Tensor
    shortcut: Tensor | None  # of any of the back end's dtypes, or uint8
    membrane: Tensor | None  # before the first time step; None is rest. Never with a pool
    # Its spike_grad is a `Surrogate`, and its tensors are float32 (1,) or (C,).
    dynamics: Dynamics
    pool: Pool | None  # 2 or 3 wide, with a stride up to that and a padding of 0 or 1
    norm: Any  # None, or a batch norm with float32 weights, running statistics and a momentum
    training: bool  # whether the norm takes the batch's statistics, and updates its running ones
    group: Any  # the processes that share those statistics, or None
    with_bytes: bool = False
    with_membrane: bool = False  # never with a pool
    with_count: bool = False


class Fired(NamedTuple):
    output: Tensor  # in the current's dtype
    as_bytes: Tensor | None  # the same as uint8
    membrane: Tensor | None  # after the last time step
    spikes: Tensor | None  # any shape; sums to the number of u[t] > threshold, before the pool
    kept: tuple[Tensor | None, ...]  # what `backward` wants beyond the layer


class Gradients(NamedTuple):
    """Each has the shape of its tensor, and may be None if that is None."""

    current: Tensor
    shortcut: Tensor | None
    membrane: Tensor | None
    raw_decay: Tensor
    threshold: Tensor
    weight: Tensor | None
    bias: Tensor | None


class Backend(Protocol):
    DTYPES: tuple[torch.dtype, ...]

    def works_on(self, device: torch.device) -> bool: ...

    def forward(self, layer: Layer) -> Fired: ...

    def backward(
        self, layer: Layer, kept: tuple[Tensor | None, ...], output_grad: Tensor,
        membrane_grad: Tensor | None,
    ) -> Gradients:  # fmt: skip
        """Works out the membranes again. It takes the norm's values from `kept`, not the norm."""
