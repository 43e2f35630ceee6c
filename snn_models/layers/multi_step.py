"""An snnTorch `nn.Sequential`, run for all time steps at once."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import snntorch
from torch import Tensor, nn

from ..functional.normalization import Norm, normalise
from ..functional.steps import Pool, each_step
from ..fused.firing import can_fuse_norm, can_fuse_pool, pool_alone
from ..fused.switch import is_watched, probes, run_network
from .convolutions import StepConv, VolumeConv, as_input_of, convolve_steps
from .fire import Fire, fire, why_plain
from .stepping import has_state
from .streaming import State, is_streaming, stream

_RANKS = {nn.Conv1d: "B, T, C, L", nn.Conv2d: "B, T, C, H, W", nn.Conv3d: "B, T, C, D, H, W"}


class _Stage(NamedTuple):
    """Some layers in a row that run as one."""

    run: Callable[[Tensor], Tensor]
    names: list[str]
    neuron: nn.Module | None = None  # or whatever else is called for each time step


class MultiStep(nn.Sequential):
    """Takes the layers of an `nn.Sequential`, and maps (B, T, ...) to (B, T, ...).

    Every neuron starts from rest. The result is that of calling the layers for each time step,
    except that a norm's batch statistics span time. Printing shows what is fused.

    Args:
        batch_first: if False, input and output are (T, B, ...).
    """

    def __init__(self, *layers: Any, batch_first: bool = True) -> None:
        super().__init__(*layers)
        self.batch_first = batch_first

    def forward(self, steps: Tensor) -> Tensor:
        order = "B, T" if self.batch_first else "T, B"
        if not isinstance(steps, Tensor):
            raise TypeError(f"expected a tensor ({order}, ...), got {type(steps).__name__}")
        shape, steps = tuple(steps.shape), steps if self.batch_first else steps.movedim(0, 1)
        if steps.ndim < 3 or not steps.shape[1]:
            raise ValueError(f"expected time steps of shape ({order}, C, ...), got {shape}")
        if min(shape[:2]) > 1 and steps.stride(0) == 0 and steps.stride(1) != 0:
            raise ValueError(
                f"expected ({order}, ...), but {shape} is repeated along B, as a still input is "
                f"along T: swap the two, or give batch_first={not self.batch_first}"
            )
        output = self._run(steps)
        return output if self.batch_first else output.transpose(0, 1)

    def step(self, frame: Tensor, state: State | None = None) -> tuple[Tensor, State]:
        """One time step (B, ...), from `state` or from rest: the output and the next state."""
        return stream(lambda: self._run(frame[:, None])[:, 0], state)

    def __getitem__(self, index: Any) -> Any:
        part = super().__getitem__(index)
        if isinstance(index, slice):
            part.batch_first = self.batch_first
        return part

    def extra_repr(self) -> str:
        lines = [] if self.batch_first else ["batch_first=False"]
        for stage in _stages(self):
            if stage.neuron is not None:
                reason, names = why_plain(stage.neuron), ", ".join(stage.names)
                lines.append(f"{names}: " + (f"plain torch: {reason}" if reason else "fused"))
        return "\n".join(lines)

    def _run(self, steps: Tensor) -> Tensor:
        stages = _stages(self)

        def run(steps: Tensor) -> Tensor:
            if (weight := next(self.parameters(), None)) is not None:
                steps = steps if _takes_indices(self) else as_input_of(weight, steps)
            elif not steps.is_floating_point():
                steps = steps.float()
            for stage in stages:
                steps = stage.run(steps)
            return steps

        is_deep = sum(stage.neuron is not None for stage in stages) > 1
        return run_network(self, run, steps, may_split=is_deep and not is_streaming())


def _takes_indices(network: nn.Sequential) -> bool:
    return isinstance(next(_layers(network))[1], nn.Embedding)


def _layers(network: nn.Sequential, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, layer in network._modules.items():  # `named_children` skips a layer used twice
        if type(layer) in (nn.Sequential, MultiStep) and not is_watched(layer):
            yield from _layers(layer, f"{prefix}{name}.")
        else:
            yield f"{prefix}{name}", layer


def _stages(network: nn.Sequential) -> list[_Stage]:
    """Each neuron takes in the norm before it and the pool after it."""
    waiting, stages = list(_layers(network))[::-1], []
    while waiting:
        name, layer = waiting.pop()
        names, norm = [name], None
        if waiting and can_fuse_norm(layer) and _neuron(waiting[-1][1]) is not None:
            norm, (name, layer) = layer, waiting.pop()
            names.append(name)
        if (neuron := _neuron(layer)) is None:
            stages.append(_Stage(partial(_run_alone, name, layer), names))
            continue
        if pool := _as_pool(waiting[-1][1]) if waiting else None:
            names.append(waiting.pop()[0])
        stages.append(_Stage(partial(_fire, neuron, norm, pool), names, neuron))
    return stages


def _fire(neuron: nn.Module, norm: nn.Module | None, pool: Pool | None, steps: Tensor) -> Tensor:
    if pool and (steps.ndim != 5 or min(map(pool.side, steps.shape[3:])) < 1):
        raise ValueError(f"cannot pool {pool.size}×{pool.size} of (B, T, C, H, W) = {steps.shape}")
    return fire(neuron, steps, norm, None, pool)


def _neuron(layer: Any) -> nn.Module | None:
    """What must run through time. Only torch's own layers are known to remember nothing."""
    if type(layer) is Fire and not is_watched(layer):
        return layer.neuron
    if _takes_steps(layer) or all(map(_is_torch, layer.modules())):
        return None
    return layer


def _is_torch(layer: nn.Module) -> bool:
    return type(layer).__module__.startswith(("torch.nn.", "torch.ao.", "snntorch._layers."))


def _takes_steps(layer: nn.Module) -> bool:
    """Whether it is made of our layers, and so takes (B, T, ...) itself."""
    is_ours = (Fire, MultiStep, StepConv, VolumeConv)
    is_neuron = isinstance(layer, snntorch.SpikingNeuron)
    return not is_neuron and any(isinstance(part, is_ours) for part in layer.modules())


def _as_pool(layer: Any) -> Pool | None:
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


def _run_alone(name: str, layer: Any, steps: Tensor) -> Tensor:
    if _takes_steps(layer):
        is_time_first = not getattr(layer, "batch_first", True)
        return layer(steps.transpose(0, 1)).transpose(0, 1) if is_time_first else layer(steps)
    for kind, axes in _RANKS.items():  # torch would take a missing axis for an unbatched input
        if isinstance(layer, kind) and steps.ndim != axes.count(",") + 1:
            raise ValueError(f"layer {name} needs ({axes}), but gets {tuple(steps.shape)}")
    if type(layer) is nn.Conv2d and not is_watched(layer):
        output = convolve_steps(layer, steps)
        for probe in probes(layer):
            probe(layer, (steps,), {}, output)
        return output
    if isinstance(layer, Norm):
        return normalise(layer, steps)
    if (pool := _as_pool(layer)) and (output := pool_alone(pool, steps)) is not None:
        return output
    return each_step(layer, steps)


def neurons_in(model: nn.Module) -> list[nn.Module]:
    """The neurons of any module: snnTorch's, those in a `Fire`, and those with a state to reset."""
    fired = {part.neuron for part in model.modules() if isinstance(part, Fire)}
    stepped = {
        stage.neuron
        for part in model.modules()
        if isinstance(part, MultiStep)
        for stage in _stages(part)
        if stage.neuron is not None
        and has_state(stage.neuron)
        and not list(stage.neuron.children())
    }
    return [
        part
        for part in model.modules()
        if isinstance(part, snntorch.SpikingNeuron | snntorch.LeakyParallel)
        or (part in fired | stepped and not _is_torch(part))
    ]
