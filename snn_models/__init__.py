"""The ES-ImageNet paper's neurons and networks, for snnTorch, and their training."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .authors import load_authors_checkpoint
    from .checkpoint import load_checkpoint
    from .cost import count_cost
    from .factory import create_model
    from .fused.switch import plain_torch
    from .names import MODEL_NAMES
    from .neurons import LIAF, LIF
    from .training.evaluation import evaluate
    from .training.plots import plot_cost
    from .training.recipe import Recipe
    from .training.start import train

__all__ = [
    "LIAF",
    "LIF",
    "MODEL_NAMES",
    "Recipe",
    "count_cost",
    "create_model",
    "evaluate",
    "load_authors_checkpoint",
    "load_checkpoint",
    "plain_torch",
    "plot_cost",
    "train",
]

# Names load on first use, so that the command answers without importing torch.
_MODULE_OF = {
    "LIAF": "neurons",
    "LIF": "neurons",
    "MODEL_NAMES": "names",
    "Recipe": "training.recipe",
    "count_cost": "cost",
    "create_model": "factory",
    "evaluate": "training.evaluation",
    "load_checkpoint": "checkpoint",
    "plain_torch": "fused.switch",
    "plot_cost": "training.plots",
    "train": "training.start",
    "load_authors_checkpoint": "authors",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f".{_MODULE_OF[name]}", __name__), name)


def __dir__() -> list[str]:
    return __all__
