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


def attach_bytes(spikes: Tensor, as_bytes: Tensor) -> None:
    """Let `spikes` carry a uint8 copy, which later layers keep for the backward pass instead."""
    spikes.__dict__["_as_bytes"] = (as_bytes, spikes._version)


def attached_bytes(steps: Tensor) -> Tensor | None:
    """The channels-last uint8 copy of spikes, unless they may since have been changed."""
    as_bytes, version = steps.__dict__.get("_as_bytes", (None, None))
    return as_bytes if as_bytes is not None and is_sealed() and version == steps._version else None
