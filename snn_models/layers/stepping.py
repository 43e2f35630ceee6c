"""The plain path of any module: call it for each time step, and leave it as it was found.

A neuron may hand its states back, as in `spk, syn, mem = neuron(x, syn, mem)`, or keep them in
attributes, as snnTorch's do with `init_hidden=True`.
"""

import inspect
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import snntorch
import torch
from torch import Tensor, nn

from ..functional.dynamics import stack_steps
from .streaming import State


def run_stepped(module: nn.Module, currents: Tensor, state: State) -> tuple[Tensor, State]:
    """What `module` sends for currents (B, T, ...), from `state` or else from rest."""
    required, names = _state_arguments(module)
    handed = [state[name] for name in names if name in state]
    handed = handed or [torch.zeros_like(currents[:, 0]) for _ in range(required)]
    outputs = []
    with _borrowed(module, {key: state[key] for key in state if key not in names}) as changed:
        for current in currents.unbind(1):
            result = module(current, *handed)
            if isinstance(result, tuple | list):
                # A recurrent neuron's output is one of its states.
                handed = list(result if len(result) == len(names) else result[1:])[: len(names)]
                result = result[0]
            outputs.append(result)
    return stack_steps(outputs), changed | dict(zip(names, handed, strict=False))


def has_state(module: nn.Module) -> bool:
    return hasattr(module, "reset_mem") or bool(_state_arguments(module)[1])


def _state_arguments(module: nn.Module) -> tuple[int, list[str]]:
    """How many states `forward` must be given, and the names of all that it takes."""
    if getattr(module, "init_hidden", False):
        return 0, []
    _, *parameters = inspect.signature(module.forward).parameters.values()
    named = [p for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    names = [p.name for p in named]
    if any(p.kind is p.VAR_POSITIONAL for p in parameters):
        names += [f"state{number}" for number in range(16)]
    return sum(p.default is p.empty for p in named), names


@contextmanager
def _borrowed(module: nn.Module, state: State) -> Iterator[State]:
    """Work on copies of the module's attributes. Afterwards, the result holds those changed."""
    parts = dict(module.named_modules())
    found = [(part, dict(vars(part)), _stateful_buffers(part)) for part in parts.values()]
    changed: State = {}
    try:
        for key, value in _attributes(parts).items():
            if isinstance(value, Tensor):
                _assign(parts, key, value.clone())
        copies = _attributes(parts)
        for part in parts.values():
            if callable(rest := getattr(part, "reset_mem", None)):
                rest()
        for key, value in state.items():
            _assign(parts, key, value.clone() if isinstance(value, Tensor) else value)
        yield changed
        for key, value in _attributes(parts).items():
            is_edited = isinstance(value, Tensor) and (value.is_inference() or value._version)
            if is_edited or key in state or value is not copies.get(key):
                changed[key] = value
    finally:
        for part, attributes, buffers in found:
            for name in vars(part).keys() - attributes.keys():
                delattr(part, name)
            vars(part).update(attributes)
            part._buffers.update(buffers)


def _stateful_buffers(part: nn.Module) -> dict[str, Any]:
    """A norm's running statistics are no state, and must keep their changes."""
    is_own = hasattr(part, "reset_mem") and not type(part).__module__.startswith("snntorch.")
    is_ours = type(part).__module__.startswith("snn_models.")
    return {
        name: value
        for name, value in part._buffers.items()
        if (is_own and not is_ours) or name in part._non_persistent_buffers_set
    }


def _attributes(parts: dict[str, nn.Module]) -> State:
    """Whatever may be a state. snnTorch works its `reset` out anew in each time step."""
    return {
        f"{path}.{name}".lstrip("."): value
        for path, part in parts.items()
        for name, value in (vars(part) | _stateful_buffers(part)).items()
        if isinstance(value, Tensor | int | float | tuple)
        and not (name == "reset" and isinstance(part, snntorch.SpikingNeuron))
    }


def _assign(parts: dict[str, nn.Module], key: str, value: Any) -> None:
    path, _, name = key.rpartition(".")
    (parts[path]._buffers if name in parts[path]._buffers else vars(parts[path]))[name] = value
