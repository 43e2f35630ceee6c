"""Weights, class names and ODG settings, which `load_checkpoint` opens."""

from typing import Any

from safetensors.torch import save
from torch import nn

from ..networks.authors import AuthorsResNet
from ..training.network.trained import exported_form


def encode(model: nn.Module, known: dict[str, Any], size: Any) -> bytes:
    if isinstance(model, AuthorsResNet) and not hasattr(model, "trained_on"):
        raise ValueError("only load_authors_checkpoint builds an authors' network: keep its file")
    return save(*exported_form(model))
