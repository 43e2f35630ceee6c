"""Training recipes: ours and the paper's."""

import math
from dataclasses import dataclass, field
from typing import Any

from ..networks.names import MODELS

RECIPES = ("default", "paper")
OPTIMIZERS = ("adamw", "adam", "sgd")
AUGMENTATIONS = ("flip", "shift", "shuffle", "crop")


def plain(value: Any) -> Any:
    """The value in Python's own types. A checkpoint with a NumPy number in it would not load."""
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return tuple(map(plain, value))
    return value if type(value) in (type(None), bool, int, float, str) else value.item()


def _count_rule(value: Any) -> tuple[bool, str]:
    return type(value) is int and value >= 1, "a whole number from 1"


@dataclass(frozen=True)
class Recipe:
    """Everything that decides how a network learns.

    Args:
        batch_size: samples in one forward pass of one process.
        accumulate: forward passes for each step of the optimiser.
        weight_decay: for convolutions' and the linear layer's weights only.
        warmup: the share of the run over which the learning rate rises.
        step_schedule: (epochs, factor) by which the rate falls. None is a straight line to zero.
        augment: any of "flip", "shift", "shuffle" (step order) and "crop" (for each step).
        train_steps: learn from this many random time steps of each sample. None is all.
        norm_scales: a new network's norm weights, and those that end a block. None keeps ours.
        fit_norms: whether to rescale pretrained norms for spikes.
        neuron: arguments for a spiking network's neurons.
    """

    epochs: int = 25
    batch_size: int = 32
    accumulate: int = 1
    optimizer: str = "adamw"
    lr: float = 1.5e-3
    weight_decay: float = 0.05
    warmup: float = 0.1
    step_schedule: tuple[int, float] | None = None
    label_smoothing: float = 0.1
    augment: tuple[str, ...] = ("flip",)
    train_steps: int | None = None
    norm_scales: tuple[float, float] | None = None
    fit_norms: bool = False
    neuron: dict[str, float | bool] = field(default_factory=dict)

    def __post_init__(self) -> None:
        try:
            for name, value in list(vars(self).items()):
                object.__setattr__(self, name, plain(value))
        except AttributeError:
            raise ValueError(f"{name} must be plain values, which a checkpoint can hold") from None
        rules = {
            "epochs": _count_rule(self.epochs),
            "batch_size": _count_rule(self.batch_size),
            "accumulate": _count_rule(self.accumulate),
            "optimizer": (self.optimizer in OPTIMIZERS, " or ".join(OPTIMIZERS)),
            "lr": (0 < self.lr < math.inf, "above 0"),
            "weight_decay": (0 <= self.weight_decay < math.inf, "0 or more"),
            "warmup": (0 <= self.warmup < 1, "from 0 to below 1"),
            "label_smoothing": (0 <= self.label_smoothing < 1, "from 0 to below 1"),
            "augment": (set(self.augment) <= set(AUGMENTATIONS), f"some of {AUGMENTATIONS}"),
            "train_steps": _count_rule(1 if self.train_steps is None else self.train_steps),
        }
        for name, (holds, allowed) in rules.items():
            if not holds:
                raise ValueError(f"{name} must be {allowed}, not {getattr(self, name)!r}")

    def learning_rate(self, step: int, steps_per_epoch: int) -> float:
        total = self.epochs * steps_per_epoch
        rising = int(self.warmup * total)
        if step < rising:
            return self.lr * (step + 1) / (rising + 1)
        if self.step_schedule is None:
            return self.lr * (total - step) / (total - rising)
        epochs, factor = self.step_schedule
        return self.lr * factor ** (step // steps_per_epoch // epochs)


def named_recipe(name: str, model: str, pretrained: bool) -> Recipe:
    """The recipe "default" or "paper" for a network."""
    kind, _ = MODELS[model]
    if name == "paper":
        recipe = Recipe(
            batch_size=22,
            optimizer="adam",
            lr=0.03,
            weight_decay=0,
            warmup=0,
            step_schedule=(15, 0.3) if kind in ("lif", "liaf") else (10, 0.1),
            label_smoothing=0,
            augment=(),
            norm_scales=(1, 1),
        )
    elif name != "default":
        raise ValueError(f"unknown recipe {name!r}: choose from {', '.join(RECIPES)}")
    elif pretrained and kind == "liaf":  # as near as it gets to the ReLU that the weights expect
        recipe = Recipe(neuron={"beta": 0.05, "negative_slope": 0.0})
    elif pretrained and kind == "lif":
        recipe = Recipe(fit_norms=True, neuron={"beta": 0.3})
    else:
        recipe = Recipe()
    return recipe
