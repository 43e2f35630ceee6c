"""The forms in which the fast paths hold tensors."""

import torch
from torch import Tensor

from .switch import is_sealed

CPU_DTYPES = (torch.float32, torch.bfloat16)


def compute_dtype(weight: Tensor) -> torch.dtype:
    """The dtype in which torch would convolve with this weight."""
    device = weight.device.type
    if weight.dtype != torch.float64 and device != "meta" and torch.is_autocast_enabled(device):
        return torch.get_autocast_dtype(device)
    return weight.dtype


def channels_last(steps: Tensor) -> Tensor:
    """Contiguous (B, T, ..., C) for (B, T, C, ...). Free for what our layers give."""
    return steps.movedim(2, -1).contiguous()


def attach(steps: Tensor, name: str, note: Tensor) -> None:
    """Let a tensor carry something derived from it, such as its channels-last "bytes"."""
    if not steps.is_inference():  # whose changes are not counted
        vars(steps)[f"_{name}"] = (note, steps._version)


def attached(steps: Tensor, name: str) -> Tensor | None:
    """What `attach` left, unless the tensor may since have been changed."""
    note, version = vars(steps).get(f"_{name}", (None, None))
    return note if note is not None and is_sealed() and version == steps._version else None
