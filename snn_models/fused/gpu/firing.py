"""The GPU's back end. No kernel touches a user's layer before it has matched the definition."""

import warnings
from collections.abc import Callable, Iterator
from functools import cache
from importlib import import_module
from textwrap import shorten
from typing import Any

import torch
from torch import Tensor

from ..interface import Fired, Gradients, Layer
from . import plain
from .variants import Variant

DTYPES = (torch.float32, torch.bfloat16, torch.float16)
# Rounding may put a random membrane on the other side of the threshold, but not in every example.
EXAMPLES = 3

Pairs = Iterator[tuple[str, Tensor | None, Tensor | None]]
_failed: set[torch.device] = set()


def works_on(device: torch.device) -> bool:
    """False without Triton, and from the moment that a kernel fails its check on `device`."""
    return device not in _failed and _passes(device) is not None


def forward(layer: Layer) -> Fired:
    with torch.cuda.device_of(layer.current):
        is_sound = _is_sound(_compare_forward, Variant.of(layer)) and _has_dense_norm(layer)
        return (_passes(layer.current.device) if is_sound else plain).forward(layer)


def backward(
    layer: Layer, kept: tuple[Tensor | None, ...], output_grad: Tensor, membrane_grad: Tensor | None
) -> Gradients:
    was_plain = len(kept) == 1
    with torch.cuda.device_of(layer.current):
        is_sound = not was_plain and _is_sound(
            _compare_backward, Variant.of(layer), membrane_grad is not None
        )
        backend = _passes(layer.current.device) if is_sound else plain
        return backend.backward(layer, kept, output_grad, membrane_grad)


def _has_dense_norm(layer: Layer) -> bool:
    norm = layer.norm
    return norm is None or all(
        values.is_contiguous() and values.device == layer.current.device
        for values in (norm.weight, norm.bias, norm.running_mean, norm.running_var)
    )


@cache
def _passes(device: torch.device) -> Any:
    try:
        return import_module(".passes", __package__)
    except Exception as error:  # no Triton, or one that lacks what the kernels use
        _give_up(device, error)
        return None


@cache
def _is_sound(compare: Callable[..., Pairs], variant: Variant, *options: bool) -> bool:
    """Builds the variant's kernels, and holds them to the definition on a small example."""
    if not works_on(variant.device):
        return False
    if torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing():
        raise RuntimeError(
            "the Triton kernels are checked at their first use, which waits for the GPU: "
            "run the same work once before you capture it as a CUDA graph"
        )
    try:
        with torch.no_grad():
            for seed in range(EXAMPLES):
                pairs = compare(variant, seed, *options)
                if not (wrong := [name for name, *pair in pairs if not _is_close(*pair)]):
                    return True
        raise ArithmeticError(f"they differ from plain torch in {', '.join(wrong)}")
    except torch.OutOfMemoryError:
        raise
    except Exception as error:  # each missing or unfit part has its own
        _give_up(variant.device, error)
        return False


def _give_up(device: torch.device, error: BaseException) -> None:
    _failed.add(device)
    while error.__cause__:  # Triton wraps an error once for each function that it is in
        error = error.__cause__
    cause = shorten(f"{type(error).__name__}: {error}", 500)
    warnings.warn(
        f"the Triton kernels do not work on {device}, so neurons run there in plain torch, which "
        f"is slower and takes more memory ({cause})",
        stacklevel=1,
    )


def _compare_forward(variant: Variant, seed: int) -> Pairs:
    ours, theirs = (variant.example(torch.Generator().manual_seed(seed)) for _ in range(2))
    found, expected = _passes(variant.device).forward(ours), plain.forward(theirs)
    yield from zip(Fired._fields[:3], found, expected, strict=False)
    if (table := expected.kept[0]) is not None:
        yield from zip(
            ("mean", "variance", "weight", "bias", "size"), found.kept[0], table, strict=True
        )
    if expected.spikes is not None:
        yield "count", found.spikes.sum(), expected.spikes
    if variant.training:
        for name, values in ours.norm.named_buffers():
            yield name, values, theirs.norm.get_buffer(name)


def _compare_backward(variant: Variant, seed: int, has_membrane_grad: bool) -> Pairs:
    generator, passes = torch.Generator().manual_seed(seed), _passes(variant.device)
    layer = variant.example(generator)
    fired = passes.forward(layer)

    def noise(like: Tensor) -> Tensor:
        return torch.randn(like.shape, generator=generator, device="cpu").to(like)

    grads = noise(fired.output), noise(fired.membrane) if has_membrane_grad else None
    found, expected = (backend.backward(layer, fired.kept, *grads) for backend in (passes, plain))
    yield from zip((f"{name}'s gradient" for name in found._fields), found, expected, strict=True)


def _is_close(found: Tensor | None, expected: Tensor | None) -> bool:
    if found is None or expected is None:
        return found is expected
    if not found.is_floating_point():
        return torch.equal(found, expected)
    tolerance = max(1e-4, 2 * torch.finfo(found.dtype).eps) * expected.abs().max().float()
    return bool(((found.float() - expected.float()).abs() <= tolerance).all())
