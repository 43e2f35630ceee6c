"""When the fast paths stand aside for plain torch."""

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._python_dispatch import is_in_torch_dispatch_mode

PLAIN_VARIABLE = "SNN_MODELS_PLAIN"

_plain_blocks: list[None] = []
_OWN_CODE = ("snn_models.", "torch.nn.", "snntorch.")
_CACHED_PIXELS = 8 * 224 * 224  # of input: about as much as leaves every layer in a CPU's cache


class Probe:
    """A forward hook that only looks. The fast paths stay on, and call it where they fuse."""

    def __call__(self, module: nn.Module, arguments: Any, keywords: Any, output: Any) -> None:
        raise NotImplementedError

    def fired(self, neuron: nn.Module, count: Any, total: int) -> None:
        """Of `total` neurons and time steps, `count` were above the threshold."""
        raise NotImplementedError


class _Scope(threading.local):
    is_sealed = False


_scope = _Scope()


@contextmanager
def plain_torch() -> Iterator[None]:
    """Run every network as plain torch within the block, as second derivatives need."""
    _plain_blocks.append(None)
    try:
        yield
    finally:
        _plain_blocks.pop()


def may_fuse(*tensors: Tensor | None) -> bool:
    """False also while a compiler, tracer or counter watches: it could not see into the kernels."""
    return not (
        torch.compiler.is_compiling()
        or _plain_blocks
        or os.environ.get(PLAIN_VARIABLE, "0") not in ("", "0")
        or torch.jit.is_tracing()
        or torch._C._are_functorch_transforms_active()
        or torch.autograd.forward_ad._current_level >= 0
        or is_in_torch_dispatch_mode()
        or any(type(tensor) not in (Tensor, nn.Parameter, type(None)) for tensor in tensors)
    )


def probes(module: nn.Module) -> list[Probe]:
    return [hook for hook in module._forward_hooks.values() if isinstance(hook, Probe)]


def is_watched(module: nn.Module) -> bool:
    """A module with hooks, or with a `forward` of its own, must really be called."""
    everywhere = nn.modules.module
    return bool(
        (module._forward_hooks and len(module._forward_hooks) > len(probes(module)))
        or module._forward_pre_hooks
        or module._backward_hooks
        or module._backward_pre_hooks
        or everywhere._global_forward_hooks
        or everywhere._global_forward_pre_hooks
        or everywhere._global_backward_hooks
        or everywhere._global_backward_pre_hooks
        or "forward" in module.__dict__
    )


def is_known_code(module: nn.Module) -> bool:
    """Whether its class is ours, torch's or snnTorch's, and not the user's."""
    return type(module).__module__.startswith(_OWN_CODE)


def is_sealed() -> bool:
    """Whether a network is running in which no code of the user's can reach a tensor.

    Only there may spikes carry a copy as bytes: an edit through `.data` leaves no trace.
    """
    return _scope.is_sealed


def run_network(
    network: nn.Module, forward: Callable[[Tensor], Any], steps: Tensor, *, may_split: bool
) -> Any:
    """`forward(steps)`: sealed if `network` allows, and on a CPU in parts that fit the cache."""
    if not may_fuse(steps):
        return forward(steps)
    modules, was_sealed = list(network.modules()), _scope.is_sealed
    _scope.is_sealed = not any(
        is_watched(module) or not is_known_code(module) for module in modules
    )
    try:
        if may_split and steps.is_cpu and _scope.is_sealed and steps.numel():
            samples = max(_CACHED_PIXELS // steps[0, :, 0].numel(), 1)
            if samples < len(steps) and not any(map(_mixes_samples, modules)):
                parts = steps.tensor_split(-(-len(steps) // samples))
                return torch.cat([forward(part) for part in parts])
        return forward(steps if was_sealed else steps.view_as(steps))  # without its bytes
    finally:
        _scope.is_sealed = was_sealed


def _mixes_samples(module: nn.Module) -> bool:
    """Whether it is a norm that takes, or keeps, the batch's statistics."""
    tracks = module.__dict__.get("track_running_stats")
    return tracks is not None and (module.training or not tracks)


def first_order_only(backward: Callable[..., Any]) -> Callable[..., Any]:
    """torch's `once_differentiable` lets `autograd.grad` give a wrong second derivative."""

    @wraps(backward)
    def checked(*arguments: Any) -> Any:
        if torch.is_grad_enabled():
            raise RuntimeError("create_graph=True needs the forward pass in `with plain_torch():`")
        return backward(*arguments)

    return checked
