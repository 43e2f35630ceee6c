"""A NIR graph of what a network does in one time step, found by watching it run.

An operation on the input's values that is not known here is refused, never left out.
"""

import inspect
import io
import math
from functools import partial
from typing import Any

import nir
import snntorch
import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves, tree_map_only

from .nir_graph import DT, Graph, InexpressibleError, Signal
from .nir_operations import OPERATIONS, Traced, fire
from .snapshot import snapshot

# fmt: off
_MOVES = {
    "__getitem__", "cat", "flatten", "movedim", "permute", "reshape", "squeeze", "stack",
    "transpose", "unbind", "unflatten", "unsqueeze", "view",
}
_COPIES = {"clone", "contiguous", "detach", "float", "to"}
_DROPOUTS = {"alpha_dropout", "dropout", "dropout1d", "dropout2d", "dropout3d"}
_BLIND = {  # to a tensor's values
    "__len__", "dim", "is_floating_point", "is_inference", "new_ones", "new_zeros", "numel",
    "ones_like", "size", "stride", "zeros_like",
}
# fmt: on
_OWN_STATE = "it keeps or uses a state in a way that NIR's neurons do not"


def encode(model: nn.Module, known: dict[str, Any], size: Any) -> bytes:
    with snapshot(model, known, size) as network:
        if not network.steps:
            raise ValueError(f"NIR is for networks that send spikes, not a {type(model).__name__}")
        frame, state = network.example(1)
        tracer = _Tracer(network.model, frame, list(state.values()))
        try:
            with tracer:
                output, _ = network.call(frame, state)
            signal = tracer.output(output)
        except InexpressibleError as error:
            raise ValueError(f"NIR cannot express {tracer.place()}: {error}") from None
    file = io.BytesIO()
    nir.write(file, tracer.graph.finish(signal, network.metadata | {"dt": str(DT)}))
    return file.getvalue()


class _Tracer(TorchFunctionMode):
    """Follows the input through torch's functions. Of a neuron it sees only what goes in."""

    def __init__(self, model: nn.Module, frame: Tensor, state: list[Tensor]) -> None:
        super().__init__()
        self.graph = Graph(tuple(frame.shape[1:]))
        self.seen: dict[int, tuple[Tensor, int, Traced | None]] = {}  # None is a neuron's state
        self.layers: list[tuple[str, nn.Module]] = []
        self.spikes: Signal | None = None  # while a neuron runs
        self.is_paused, self.states_left = False, len(state)
        self._note(frame, self.graph.input)
        for value in state:
            self._note(value, None)
        for name, layer in model.named_modules():
            if not isinstance(layer, nn.Sequential):  # which MultiStep would then no longer unpack
                layer.register_forward_pre_hook(partial(self._enter, name), with_kwargs=True)
                layer.register_forward_hook(self._leave, prepend=True)

    def place(self) -> str:
        return next(
            (f"layer {n} ({type(m).__name__})" for n, m in self.layers[::-1]), "the network"
        )

    def output(self, output: Tensor) -> Signal:
        if not isinstance(traced := self._traced(output), Traced):
            raise InexpressibleError("its output does not depend on its input")
        signal = traced.shaped(self.graph, output.ndim - 1)
        if self.states_left:
            raise InexpressibleError(_OWN_STATE)
        return signal

    def _enter(self, name: str, layer: nn.Module, arguments: Any, keywords: Any) -> None:
        self.layers.append((name, layer))
        if isinstance(layer, snntorch.SpikingNeuron):
            self.is_paused, self.graph.label = True, name
            current = self._traced((*arguments, *keywords.values())[0])
            if not isinstance(current, Traced):
                raise InexpressibleError("its current does not depend on the input")
            self.spikes = fire(self.graph, layer, current)
            self.states_left -= 2 if isinstance(layer, snntorch.Synaptic) else 1

    def _leave(self, layer: nn.Module, _arguments: Any, result: Any) -> None:
        if isinstance(layer, snntorch.SpikingNeuron):
            spikes, *states = tree_leaves(result)
            for value in (*states, layer.mem, getattr(layer, "syn", layer.mem)):
                self._note(value, None)
            self._note(spikes, self.spikes)
            self.is_paused = False
        self.layers.pop()

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = func.__name__, kwargs or {}
        tensors = [value for value in tree_leaves((args, kwargs)) if isinstance(value, Tensor)]
        if self.is_paused or name in _BLIND or not any(id(t) in self.seen for t in tensors):
            return func(*args, **kwargs)
        if name == "__get__" and not isinstance(result := func(*args), Tensor):
            return result
        if name == "clone" and self.seen[id(tensors[0])][2] is None:
            return self._note(func(*args, **kwargs), None)
        traced, keywords = tree_map_only(Tensor, self._traced, (args, kwargs))
        first = self._traced(tensors[0])
        is_in_place = name.endswith("_") and not name.endswith("__")
        if is_in_place and not isinstance(first, Traced):
            raise InexpressibleError("it writes into a constant: use + in place of +=")
        result = func(*args, **kwargs)
        self.graph.label = self.layers[-1][0] if self.layers else name
        if name in _MOVES and len(tensors) == 1 and isinstance(first, Traced):
            moved = tree_map_only(Tensor, lambda _: first.places, (args, kwargs))
            parts = tree_leaves(result), tree_leaves(func(*moved[0], **moved[1]))
            for part, places in zip(*parts, strict=True):
                self._note(part, first.signal, places.contiguous())
            return result
        if name in _COPIES or (name in _DROPOUTS and not kwargs["training"]):
            if not isinstance(first, Traced):
                return result
            if result.dtype == torch.float32:
                return self._note(result, *first)
        signal = self._translate(name, traced, keywords)
        if result.dtype != (torch.bool if name.strip("_") == "gt" else torch.float32):
            raise InexpressibleError(f"NIR has no node for {name} in {result.dtype}")
        return self._note(result, signal)

    def _translate(self, name: str, arguments: Any, keywords: Any) -> Signal:
        name = name.strip("_")  # also `add_`, which works in place
        if name not in OPERATIONS:
            raise InexpressibleError(f"NIR has no node for {name}")
        operation = OPERATIONS[name]
        try:
            given = inspect.signature(operation).bind(self.graph, *arguments, **keywords).arguments
        except TypeError:
            raise InexpressibleError(f"NIR has no node for {name} with these arguments") from None
        rest = [value for key, value in given.items() if key not in ("input", "other")]
        if any(isinstance(value, Traced) for value in tree_leaves(rest, _is_traced)):
            raise InexpressibleError("NIR's weights cannot depend on the input")
        return operation(self.graph, *arguments, **keywords)

    def _traced(self, tensor: Tensor) -> Traced | Tensor:
        """What a tensor stands for, or itself if it is a constant."""
        if id(tensor) not in self.seen:
            return tensor
        _, version, traced = self.seen[id(tensor)]
        if traced is None:
            raise InexpressibleError(_OWN_STATE)
        if version != tensor._version:
            raise InexpressibleError("its input was changed in place, through another view of it")
        return traced

    def _note(self, tensor: Tensor, signal: Signal | None, places: Tensor | None = None) -> Tensor:
        if signal and places is None:
            places = torch.arange(math.prod(signal.shape)).view(tensor.shape)
        traced = Traced(signal, places) if signal and places is not None else None
        self.seen[id(tensor)] = (
            tensor,
            tensor._version,
            traced,
        )  # kept, so that its id stays its own
        return tensor


def _is_traced(value: Any) -> bool:
    return isinstance(value, Traced)
