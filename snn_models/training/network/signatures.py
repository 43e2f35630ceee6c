"""Telling networks and functions apart by plain values, as a checkpoint cannot hold code."""

import json
import zlib
from functools import partial
from typing import Any

import snntorch
from torch import nn

_LIBRARIES = ("torch", "snntorch", "snn_models")
_CHANGING = ("training", "config", "trained_on", "classes", "class_ids", "odg", "input_shape")


def is_plain(value: Any) -> bool:
    if isinstance(value, dict):
        return all(map(is_plain, value.items()))
    if isinstance(value, list | tuple):
        return all(map(is_plain, value))
    return type(value) in (type(None), bool, int, float, str)


def function_signature(function: Any) -> str:
    """A function's name, the names and numbers that it uses, and its plain settings."""
    if isinstance(function, partial):
        bound = [item for item in (*function.args, *function.keywords.items()) if is_plain(item)]
        return f"{function_signature(function.func)}{bound}"
    if code := getattr(function, "__code__", None):
        cells = [cell.cell_contents for cell in getattr(function, "__closure__", None) or ()]
        values = (*code.co_consts, *(function.__defaults__ or ()), *cells)
        uses = [*code.co_names, *(value for value in values if type(value) is float)]
        return f"{function.__name__}({', '.join(map(str, uses))})"
    settings = ", ".join(f"{name}={value}" for name, value in _plain_attributes(function).items())
    return f"{getattr(function, '__name__', type(function).__name__)}({settings})"


def network_signature(model: nn.Module) -> str:
    """A digest of the layers, their shapes and their settings, without anything that is learnt."""
    facts: list[Any] = [(key, getattr(v, "shape", ())) for key, v in model.state_dict().items()]
    for name, module in model.named_modules():
        kind = type(module)
        facts.append((name, "norm" if "BatchNorm" in kind.__name__ else kind.__name__))
        if kind.__module__.split(".")[0] in _LIBRARIES:  # a user's own may count its calls
            facts.append(_plain_attributes(module))
        if isinstance(module, snntorch.SpikingNeuron):
            facts.append(function_signature(module.spike_grad))
    return f"{zlib.crc32(json.dumps(facts).encode()):08x}"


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
        checksum = zlib.crc32(values.detach().cpu().float().numpy().tobytes(), checksum)
    return f"{checksum:08x}"


def _plain_attributes(thing: Any) -> dict[str, Any]:
    return {
        name: value
        for name, value in sorted(getattr(thing, "__dict__", {}).items())
        if name[0] != "_" and name not in (*_CHANGING, "reconstruction")
        if value is not None and is_plain(value)
    }
