"""The plain path of any module: call it for each time step, and leave it as it was found.

A neuron may hand its states back, as in `spk, syn, mem = neuron(x, syn, mem)`, or keep them in
attributes, as snnTorch's do with `init_hidden=True`.
"""

import copy
import inspect
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import snntorch
import torch
from torch import Tensor, nn

from ..functional.dynamics import stack_steps
from ..functional.steps import row_major
from .streaming import State

# snnTorch works its `reset` out anew in each time step.
_NO_STATE = {*vars(nn.Module()), "reset", "_memories", "_memories_rv"}
_SPIKE_NAMES = ("spk", "spike", "out")
_COPIED = list | deque | dict


def run_stepped(module: nn.Module, currents: Tensor, state: State) -> tuple[Tensor, State]:
    """What `module` sends for currents (B, T, ...), from `state` or else from rest."""
    defaults = _state_arguments(module)
    required = list(defaults.values()).count(inspect.Parameter.empty)
    handed = [state[name] for name in defaults if name in state]
    handed = handed or [torch.zeros_like(currents[:, 0]) for _ in range(required)]
    # Other code than snnTorch's neurons may count on the strides that its own loop would give.
    keeps_layout = is_elementwise(module)
    outputs = []
    with _borrowed(module, {key: state[key] for key in state if key not in defaults}) as changed:
        for current in currents.unbind(1):
            result = module(current if keeps_layout else row_major(current), *handed)
            if isinstance(result, tuple | list):
                handed, result = _states_in(result, defaults, module), result[0]
            outputs.append(result if keeps_layout else row_major(result))
    return stack_steps(outputs), changed | dict(zip(defaults, handed, strict=False))


def is_elementwise(module: nn.Module) -> bool:
    is_known = type(module).__module__.startswith(("snntorch.", "snn_models."))
    return is_known and isinstance(module, snntorch.SpikingNeuron) and not list(module.children())


def has_state(module: nn.Module) -> bool:
    return rest_of(module) is not None or bool(_state_arguments(module))


def rest_of(module: nn.Module) -> Any:
    """The method that puts it at rest: snnTorch's or SpikingJelly's."""
    return getattr(module, "reset" if "_memories" in vars(module) else "reset_mem", None)


def _state_arguments(module: nn.Module) -> dict[str, Any]:
    """What `forward` takes after its input, each with its default."""
    if getattr(module, "init_hidden", False):
        return {}
    _, *parameters = inspect.signature(module.forward).parameters.values()
    named = [p for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    spare = range(16 * any(p.kind is p.VAR_POSITIONAL for p in parameters))
    return {p.name: p.default for p in named} | {f"state{number}": None for number in spare}


def _states_in(result: Sequence[Any], defaults: dict[str, Any], module: nn.Module) -> list[Any]:
    names = list(defaults)
    if len(result) == len(names):
        if names[0].startswith(_SPIKE_NAMES):  # a recurrent neuron's output is one of its states
            return list(result)
        if defaults[names[-1]] in (None, inspect.Parameter.empty):
            raise TypeError(
                f"{type(module).__name__} takes the states {', '.join(names)}, but returns its "
                f"output and {len(result) - 1}. If its output is the first, call that `spk`"
            )
    return list(result[1:])[: len(names)]


@contextmanager
def _borrowed(module: nn.Module, state: State) -> Iterator[State]:
    """Work on copies of the module's attributes. Afterwards, the result holds those changed."""
    parts = dict(module.named_modules())
    names, found = {part: set(vars(part)) for part in parts.values()}, _places(parts)
    changed: State = {}
    try:
        for store, name, value in found.values():
            store[name] = _copy(value)
        copies = {key: value for key, (_, _, value) in _places(parts).items()}
        for rest in filter(None, map(rest_of, parts.values())):
            rest()
        places = _places(parts)
        for key, value in state.items():
            path, _, name = key.rpartition(".")
            (places[key][0] if key in places else vars(parts[path]))[name] = _copy(value)
        yield changed
        for key, (_, _, value) in _places(parts).items():
            is_kept = (
                key in copies and value is copies[key] and not _is_edited(value, found[key][2])
            )
            if isinstance(value, Tensor | int | float | tuple | _COPIED) and (
                key in state or not is_kept
            ):
                changed[key] = value
    finally:
        for part, known in names.items():
            for name in vars(part).keys() - known:
                delattr(part, name)
        for store, name, value in found.values():
            store[name] = value


def _places(parts: dict[str, Any]) -> dict[str, tuple[dict[str, Any], str, Any]]:
    """Whatever may be a state: where it is stored, its name there, and its value."""
    places: dict[str, Any] = {}
    for path, part in parts.items():
        # A norm's running statistics are no state, and must keep their changes.
        is_foreign = not type(part).__module__.startswith(("snntorch.", "snn_models."))
        takes_all = is_foreign and rest_of(part) is not None
        buffers = [n for n in part._buffers if takes_all or n in part._non_persistent_buffers_set]
        memories = vars(part).get("_memories", {})
        stores = [(vars(part), [name for name in vars(part) if name not in _NO_STATE])]
        for store, names in (*stores, (part._buffers, buffers), (memories, memories)):
            places |= {f"{path}.{name}".lstrip("."): (store, name, store[name]) for name in names}
    return places


def _copy(value: Any) -> Any:
    if isinstance(value, Tensor):
        return value.clone()
    return copy.copy(value) if isinstance(value, _COPIED) else value


def _is_edited(value: Any, original: Any) -> bool:
    if isinstance(value, Tensor):
        return value.is_inference() or value._version > 0
    if isinstance(value, dict):
        value, original = list(value.values()), list(original.values())
    return isinstance(value, list | deque) and list(map(id, value)) != list(map(id, original))
