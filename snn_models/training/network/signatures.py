"""Telling networks and functions apart by digests, as a checkpoint cannot hold code."""

import dis
import zlib
from collections.abc import Iterator
from functools import partial
from types import CodeType, FunctionType, MethodType
from typing import Any

import numpy as np
import snntorch
from torch import Tensor, nn

_LIBRARIES = ("torch", "snntorch", "snn_models", "numpy", "builtins")
_NO_SETTINGS = (
    "training", "config", "trained_on", "classes", "class_ids", "odg", "input_shape",
    "reconstruction", "seed", "device",
)  # fmt: skip


def is_plain(value: Any) -> bool:
    if isinstance(value, dict):
        return all(map(is_plain, value.items()))
    if isinstance(value, list | tuple):
        return all(map(is_plain, value))
    return type(value) in (type(None), bool, int, float, str)


def signature(thing: Any) -> str:
    """A digest of a network's or a function's settings and own code, without anything learnt."""
    return f"{zlib.crc32(repr(_facts(thing, ())).encode()):08x}"


def function_signature(function: Any) -> str:
    """Its `signature`, after a name and settings by which a reader knows it."""
    name, values, _ = _settings(function.func if isinstance(function, partial) else function)
    shown = ", ".join(f"{key}={value}" for key, value in values.items() if is_plain(value))
    return f"{name}({shown}) {signature(function)}"


def neuron_constants(model: nn.Module) -> str:
    """A digest of the decays and thresholds that are one fixed number for a layer."""
    kept = model.state_dict().keys()
    values = [
        f"{value.item():.5g}"
        for name, module in model.named_modules()
        if isinstance(module, snntorch.SpikingNeuron)
        for key, value in module.named_buffers(name, recurse=False)
        if key in kept and value.numel() == 1
    ]
    return f"{zlib.crc32(' '.join(values).encode()):08x}"


def weights_digest(model: nn.Module) -> str:
    checksum = 0
    for values in model.state_dict().values():
        checksum = _checksum(values, checksum)
    return f"{checksum:08x}"


def _checksum(values: Tensor, start: int = 0) -> int:
    return zlib.crc32(values.detach().cpu().to_dense().float().numpy().tobytes(), start)


def _facts(thing: Any, outer: tuple[int, ...]) -> Any:
    """Plain values. `outer` is the things that led to this one, and to which it may lead back."""
    if id(thing) in outer:
        return None
    facts_of = partial(_facts, outer=(*outer, id(thing)))
    if is_plain(thing):
        return thing
    if isinstance(thing, Tensor):
        return None if thing.requires_grad else _checksum(thing)
    if isinstance(thing, np.ndarray | np.number) and thing.dtype.kind != "O":
        return zlib.crc32(thing.tobytes())
    if isinstance(thing, list | tuple | dict):
        return list(map(facts_of, thing.items() if isinstance(thing, dict) else thing))
    if isinstance(thing, partial):
        return facts_of((thing.func, thing.args, thing.keywords))
    if isinstance(thing, MethodType):
        return facts_of((thing.__func__, thing.__self__))
    if isinstance(thing, FunctionType):
        return [thing.__name__, facts_of(list(_uses(thing)))]
    if isinstance(thing, nn.Module):
        shapes = [(key, getattr(value, "shape", ())) for key, value in thing.state_dict().items()]
        layers = [(name, _settings(layer)) for name, layer in thing.named_modules()]
        return [shapes, facts_of(layers)]
    return facts_of(_settings(thing)) if callable(thing) and not isinstance(thing, type) else None


def _uses(function: FunctionType) -> Iterator[Any]:
    """Its own code, its defaults, and what it reads from around it and does not change."""
    names, cells = function.__code__.co_freevars, function.__closure__ or ()
    around = {name: cell.cell_contents for name, cell in zip(names, cells, strict=True)}
    if not _is_library(function):
        yield function.__defaults__, function.__kwdefaults__
        for line in _instructions(function.__code__):
            yield line.opname, line.argval if is_plain(line.argval) else None
            if line.opname == "LOAD_GLOBAL":
                value = function.__globals__.get(line.argval)
                # Another file's function would bring in all of its package.
                if getattr(value, "__globals__", function.__globals__) is function.__globals__:
                    around[line.argval] = value
    changed = _stored(function, "STORE_GLOBAL", "STORE_DEREF")
    for name, value in around.items():
        if name not in (*changed, *_NO_SETTINGS) and not isinstance(value, list | dict):  # logs
            yield value


def _settings(thing: Any) -> list[Any]:
    """An object's kind, its own code, and the attributes that it does not change as it runs."""
    kinds = [kind for kind in type(thing).__mro__ if not _is_library(kind)]
    methods = [pair for kind in kinds for pair in vars(kind).items() if pair[0] != "__init__"]
    changed = {name for _, method in methods for name in _stored(method, "STORE_ATTR")}
    values = {
        name: value
        for name, value in sorted(getattr(thing, "__dict__", {}).items())
        if name[0] != "_" and name not in (*changed, *_NO_SETTINGS) and value is not None
        if is_plain(value) or callable(value) or not isinstance(thing, nn.Module)
        if not (kinds and isinstance(value, list | dict))
    }
    if isinstance(thing, nn.modules.loss._Loss):
        values |= dict(thing.named_buffers())
    name = getattr(thing, "__name__", type(thing).__name__)
    code = [method for key, method in methods if key in ("forward", "__call__")]
    return ["norm" if "BatchNorm" in name else name, values, code]


def _stored(function: Any, *operations: str) -> set[str]:
    lines = _instructions(function.__code__) if isinstance(function, FunctionType) else ()
    return {line.argval for line in lines if line.opname in operations}


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    for line in dis.get_instructions(code):
        yield from _instructions(line.argval) if isinstance(line.argval, CodeType) else [line]


def _is_library(thing: Any) -> bool:
    return str(thing.__module__).split(".")[0] in _LIBRARIES
