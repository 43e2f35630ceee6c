"""An snnTorch `nn.Sequential`, run for all time steps at once."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import snntorch
from torch import Tensor, nn

from ..functional.steps import Pool, each_step
from ..fused.firing import can_fuse_norm
from ..fused.switch import is_watched, run_network
from .convolutions import StepConv, VolumeConv, as_input_of
from .fire import Fire, fire, path_of
from .stepping import has_state
from .streaming import State, is_streaming, stream
from .torch_layers import as_pool, is_torch, run_torch_layer, treats_rows_apart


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
        part: Any = super().__getitem__(index)
        if isinstance(index, slice):
            part.batch_first = self.batch_first
        return part

    def __add__(self, other: nn.Sequential) -> "MultiStep":
        return MultiStep(*self, *other, batch_first=self.batch_first)

    def __radd__(self, other: nn.Sequential) -> "MultiStep":
        return MultiStep(*other, *self, batch_first=self.batch_first)

    def __mul__(self, count: int) -> "MultiStep":
        return MultiStep(*super().__mul__(count), batch_first=self.batch_first)

    def extra_repr(self) -> str:
        lines = [] if self.batch_first else ["batch_first=False"]
        for stage in _stages(self):
            if stage.neuron is not None:
                lines.append(f"{', '.join(stage.names)}: {path_of(stage.neuron)}")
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


def _layers(network: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, layer in network._modules.items():  # `named_children` skips a layer used twice
        if type(layer) in (nn.Sequential, MultiStep) and not is_watched(layer):
            yield from _layers(layer, f"{prefix}{name}.")
        else:
            yield f"{prefix}{name}", layer


def _stages(network: MultiStep) -> list[_Stage]:
    """Each neuron takes in the norm before it and the pool after it."""
    waiting, stages = list(_layers(network))[::-1], []
    _check_layers(waiting)
    while waiting:
        name, layer = waiting.pop()
        names, norm = [name], None
        if waiting and can_fuse_norm(layer) and _neuron(waiting[-1][1]) is not None:
            norm, (name, layer) = layer, waiting.pop()
            names.append(name)
        if (neuron := _neuron(layer)) is None:
            stages.append(_Stage(partial(_run_alone, name, layer, network.batch_first), names))
            continue
        if pool := as_pool(waiting[-1][1]) if waiting else None:
            names.append(waiting.pop()[0])
        stages.append(_Stage(partial(_fire, neuron, norm, pool), names, neuron))
    return stages


def _check_layers(layers: list[tuple[str, Any]]) -> None:
    seen: dict[nn.Module, str] = {}
    for name, layer in layers:
        if hasattr(layer, "reset_mem") and seen.setdefault(layer, name) != name:
            raise ValueError(
                f"layers {name} and {seen[layer]} are one neuron, whose membrane a loop would "
                "share between them: make a neuron for each"
            )
        if isinstance(layer, nn.RNNBase):
            raise TypeError(f"layer {name} takes a whole sequence: put it outside the MultiStep")


def _fire(neuron: nn.Module, norm: nn.Module | None, pool: Pool | None, steps: Tensor) -> Tensor:
    if pool and (steps.ndim != 5 or min(map(pool.side, steps.shape[3:])) < 1):
        raise ValueError(f"cannot pool {pool.size}×{pool.size} of (B, T, C, H, W) = {steps.shape}")
    return fire(neuron, steps, norm, None, pool)


def _neuron(layer: Any) -> nn.Module | None:
    """What must run through time."""
    if type(layer) is Fire and not is_watched(layer):
        return layer.neuron
    if _is_group(layer) or _takes_steps(layer) or treats_rows_apart(layer):
        return None
    return layer


def _takes_steps(layer: nn.Module) -> bool:
    """Whether it is made of our layers, and so takes (B, T, ...) itself."""
    is_ours = (Fire, MultiStep, StepConv, VolumeConv)
    is_neuron = isinstance(layer, snntorch.SpikingNeuron)
    return not is_neuron and any(isinstance(part, is_ours) for part in layer.modules())


def _is_group(layer: nn.Module) -> bool:
    return type(layer) is nn.Sequential and "forward" not in vars(layer)


def _run_alone(name: str, layer: Any, batch_first: bool, steps: Tensor) -> Tensor:
    if _is_group(layer):  # with hooks, which see (B × T, ...) as those of its layers do
        inner, sizes = MultiStep(*layer, batch_first=batch_first), steps.shape[:2]
        layer.forward = lambda rows: inner._run(rows.unflatten(0, sizes)).flatten(0, 1)
        try:
            return each_step(layer, steps)
        finally:
            del layer.forward
    if _takes_steps(layer):
        orders = [part.batch_first for part in layer.modules() if isinstance(part, MultiStep)]
        if getattr(layer, "batch_first", batch_first or all(orders)):
            return layer(steps)
        return layer(steps.transpose(0, 1)).transpose(0, 1)
    return run_torch_layer(name, layer, steps)


def loose_neurons(module: nn.Module) -> list[nn.Module]:
    """The neurons in it that neither a `Fire` nor a `MultiStep` runs through time."""
    if isinstance(module, Fire | MultiStep):
        return []
    if isinstance(module, snntorch.SpikingNeuron):
        return [module]
    return [neuron for child in module.children() for neuron in loose_neurons(child)]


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
        or (part in fired | stepped and not is_torch(part))
    ]
