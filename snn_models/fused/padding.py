"""Padding that is done before a convolution, where torch's own would give wrong gradients.

On a CPU in half precision, oneDNN's weight gradient reads unset memory if it pads a map that is
smaller than the kernel or the stride. With the mode "constant", a layer pads the map first.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from torch import Tensor, nn

from .tensors import compute_dtype

Convolution = nn.Conv1d | nn.Conv2d | nn.Conv3d


def must_pad_first(conv: Convolution, maps: Tensor) -> bool:
    if not maps.is_cpu or conv.padding_mode != "zeros" or not any(conv.padding):
        return False
    axes = zip(maps.shape[::-1], conv.kernel_size[::-1], conv.stride[::-1], strict=False)
    is_small = any(side < max(size, stride) for side, size, stride in axes)
    return is_small and compute_dtype(conv.weight).itemsize == 2


@contextmanager
def safe_padding(conv: Convolution, maps: Tensor) -> Iterator[None]:
    """Within this, `conv` may be applied to maps of that size."""
    _before(conv, (maps,))
    try:
        yield
    finally:
        _after(conv)


def keep_padding_safe(conv: Convolution, hooks: ExitStack) -> None:
    """The same for a layer that others call, until `hooks` is closed."""
    hooks.enter_context(conv.register_forward_pre_hook(_before))
    hooks.enter_context(conv.register_forward_hook(_after, always_call=True))


def _before(conv: Any, inputs: tuple[Tensor, ...]) -> None:
    if inputs and must_pad_first(conv, inputs[0]):
        conv.padding_mode = "constant"


def _after(conv: Any, *_: Any) -> None:
    if conv.padding_mode == "constant":
        conv.padding_mode = "zeros"
