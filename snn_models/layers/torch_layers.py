"""torch's own layers, each applied once to all time steps of (B, T, ...)."""

from typing import Any

from torch import Tensor, nn
from torch.nn.modules.instancenorm import _InstanceNorm

from ..functional.normalization import Norm, normalise
from ..functional.steps import Pool, each_step, row_major
from ..fused.firing import can_fuse_pool, pool_alone
from ..fused.padding import Convolution, safe_padding
from ..fused.switch import is_watched, probes
from .convolutions import convolve_steps

_RANKS = {nn.Conv1d: "B, T, C, L", nn.Conv2d: "B, T, C, H, W", nn.Conv3d: "B, T, C, D, H, W"}


def is_torch(layer: nn.Module) -> bool:
    return type(layer).__module__.startswith(("torch.nn.", "torch.ao.", "snntorch._layers."))


def treats_rows_apart(layer: nn.Module) -> bool:
    """Whether time steps may pass for further samples: it remembers nothing, and mixes no rows."""
    return all(
        is_torch(part)
        and not isinstance(part, nn.MultiheadAttention | nn.RNNBase)
        and 0 not in (vars(part).get("dim"), vars(part).get("start_dim"))
        for part in layer.modules()
    )


def as_pool(layer: Any) -> Pool | None:
    if type(layer) not in (nn.MaxPool2d, nn.AvgPool2d) or is_watched(layer) or layer.ceil_mode:
        return None
    others = [getattr(layer, name, None) for name in ("return_indices", "divisor_override")]
    sides = [layer.kernel_size, layer.stride, layer.padding, getattr(layer, "dilation", 1)]
    values = [set(side) if isinstance(side, tuple | list) else {side} for side in sides]
    if any(others) or any(len(value) != 1 for value in values) or values[3] != {1}:
        return None
    size, stride, padding = (value.pop() for value in values[:3])
    pool = Pool(size, stride, padding, type(layer) is nn.AvgPool2d)
    return pool if can_fuse_pool(pool) else None


def run_torch_layer(name: str, layer: Any, steps: Tensor) -> Tensor:
    for kind, axes in _RANKS.items():  # torch would take a missing axis for an unbatched input
        if isinstance(layer, kind) and steps.ndim != axes.count(",") + 1:
            raise ValueError(f"layer {name} needs ({axes}), but gets {tuple(steps.shape)}")
    if type(layer) is nn.Conv2d and not is_watched(layer):
        output = convolve_steps(layer, steps)
        for probe in probes(layer):
            probe(layer, (steps,), {}, output)
        return output
    if isinstance(layer, Convolution):
        with safe_padding(layer, steps):
            return each_step(layer, steps)
    if isinstance(layer, Norm):
        return normalise(layer, steps)
    if (pool := as_pool(layer)) and (pooled := pool_alone(pool, steps)) is not None:
        return pooled
    if isinstance(layer, _InstanceNorm | nn.GroupNorm):  # on a CPU, they misread other strides
        return each_step(lambda rows: row_major(layer(row_major(rows))), steps)
    return each_step(layer, steps)
