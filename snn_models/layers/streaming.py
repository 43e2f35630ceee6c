"""Carrying neurons' states from call to call, outside the network.

While `stream` runs, each neuron that is reached takes its state and hands back the next. So a
block of the user's streams without passing anything on.
"""

import threading
from collections.abc import Callable
from typing import Any

from torch import Tensor

State = dict[str, Any]  # tensors, by the neuron's place in the order of running and a name: "0.mem"


class _Stream(threading.local):
    before: State | None = None
    after: State | None = None  # None unless streaming
    neurons = 0


_stream = _Stream()


def is_streaming() -> bool:
    return _stream.after is not None


def stream(forward: Callable[[], Tensor], state: State | None) -> tuple[Tensor, State]:
    """`forward()` with every neuron starting from `state`, and the state that they end in."""
    if not isinstance(state, dict | None):
        raise TypeError(f"state is None or what the last step gave, not a {type(state).__name__}")
    outer, after = (_stream.before, _stream.after, _stream.neurons), State()
    _stream.before, _stream.after, _stream.neurons = state, after, 0
    try:
        output = forward()
    finally:
        _stream.before, _stream.after, _stream.neurons = outer
    for key in (state or {}) | after if state is not None else ():
        check_fit(key, (state or {}).get(key), after.get(key))
    return output, after


def check_fit(key: str, given: Any, needed: Any) -> None:
    had, needs = (
        tuple(v.shape) if isinstance(v, Tensor) else v is not None for v in (given, needed)
    )
    if had != needs:
        raise ValueError(
            f"the state is of another network, batch or frame size: its {key!r} is "
            f"{had or 'missing'}, not {needs or 'absent'}. Start again with state=None"
        )


def take_state() -> State:
    """The state of the neuron that runs next, by name. It is empty at rest."""
    if not is_streaming():
        return {}
    prefix, state = f"{_stream.neurons}.", _stream.before or {}
    return {key.removeprefix(prefix): state[key] for key in state if key.startswith(prefix)}


def leave_state(state: State) -> None:
    if _stream.after is not None:
        _stream.after |= {f"{_stream.neurons}.{name}": value for name, value in state.items()}
        _stream.neurons += 1
