"""The fused passes for a GPU: the plain definition, compiled by `torch.compile`.

Tensors are (B, T, H, W, C). `affine` is float32 (3, C): mean, scale and bias.
"""

import warnings
from collections.abc import Callable
from functools import cache, wraps
from typing import Any

import torch
from torch import Tensor

from ...functional import normalization
from ...functional.dynamics import Dynamics, max_pool, run_steps

# Layers differ in shape, shortcut and pooling: more variants than the default of eight.
_VARIANTS = 256


def _compiled(function: Callable[..., Any]) -> Any:
    compile_once = cache(lambda: torch.compile(function, fullgraph=True))

    @wraps(function)
    def call(*arguments: Any) -> Any:
        compiled = compile_once()
        limits = {"cache_size_limit": _VARIANTS, "accumulated_cache_size_limit": _VARIANTS}
        with torch._dynamo.config.patch(limits):
            return compiled(*(a.detach() if isinstance(a, Tensor) else a for a in arguments))

    return call


@cache
def works_on(device: torch.device) -> bool:
    """Compiling needs Triton, a C compiler and a GPU that is new enough."""
    try:
        torch.compile(lambda values: values + 1)(torch.ones(2, device=device))
    except Exception as error:  # each missing part has its own
        cause = str(error).strip().partition("\n")[0]
        warnings.warn(
            f"torch.compile fails on {device}, so neurons run slowly: {cause}", stacklevel=1
        )
        return False
    return True


def _input(current: Tensor, shortcut: Tensor | None, affine: Tensor) -> Tensor:
    normalised = (current.float() - affine[0]) * affine[1] + affine[2]
    return normalised if shortcut is None else normalised + shortcut


def _output(total: Tensor, dynamics: Dynamics, pool: bool) -> Tensor:
    output = run_steps(dynamics.step, total)
    return max_pool(output.movedim(-1, 2)).movedim(2, -1) if pool else output


power_sums = _compiled(normalization.power_sums)


@_compiled
def fire(
    current: Tensor, shortcut: Tensor | None, affine: Tensor, dynamics: Dynamics, pool: bool,
    with_bytes: bool,
) -> tuple[Tensor, Tensor | None, None]:  # fmt: skip
    """The output, its uint8 copy, and whatever else `fire_backward` wants."""
    output = _output(_input(current, shortcut, affine), dynamics, pool).contiguous()
    return output.to(current.dtype), output.to(torch.uint8) if with_bytes else None, None


@_compiled
def fire_backward(
    current: Tensor, shortcut: Tensor | None, affine: Tensor, dynamics: Dynamics, pool: bool,
    _winners: None, output_grad: Tensor,
) -> tuple[Tensor, Tensor, Tensor]:  # fmt: skip
    """The gradients of the neuron's input, of bias and scale as (2, C), and of the decay."""

    def output(total: Tensor, decay: Tensor) -> Tensor:
        return _output(total, Dynamics(decay, dynamics.threshold, dynamics.negative_slope), pool)

    pull_back = torch.func.vjp(output, _input(current, shortcut, affine), dynamics.decay)[1]
    grad, decay_grad = pull_back(output_grad.float())
    others = (0, 1, 2, 3)
    sums = torch.stack([grad.sum(others), (grad * (current.float() - affine[0])).sum(others)])
    return grad.to(current.dtype).contiguous(), sums, decay_grad


@_compiled
def correct_gradient(current: Tensor, grad: Tensor, terms: Tensor, _overwrite: bool) -> Tensor:
    mean, scale, offset, slope = terms.unbind()
    return (scale * grad.float() - offset - slope * (current.float() - mean)).to(grad.dtype)
