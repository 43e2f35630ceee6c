"""When the fast paths stand aside for plain torch."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._python_dispatch import is_in_torch_dispatch_mode

_plain_blocks: list[None] = []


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
        or torch.jit.is_tracing()
        or torch._C._are_functorch_transforms_active()
        or is_in_torch_dispatch_mode()
        or any(type(tensor) not in (Tensor, nn.Parameter, type(None)) for tensor in tensors)
    )


def first_order_only(backward: Callable[..., Any]) -> Callable[..., Any]:
    """torch's `once_differentiable` lets `autograd.grad` give a wrong second derivative."""

    @wraps(backward)
    def checked(*arguments: Any) -> Any:
        if torch.is_grad_enabled():
            raise RuntimeError("create_graph=True needs the forward pass in `with plain_torch():`")
        return backward(*arguments)

    return checked
