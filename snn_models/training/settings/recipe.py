"""Everything that decides how a network learns."""

import math
from dataclasses import dataclass, field, fields
from typing import Any

RECIPES = ("default", "paper")
OPTIMIZERS = ("adamw", "adam", "sgd")
SCHEDULES = ("linear", "cosine")
LOSSES = ("cross-entropy", "tet")
AUGMENTATIONS = ("zoom", "flip", "shift", "shuffle", "crop")


def plain(value: Any) -> Any:
    """The value in Python's own types. A checkpoint with a NumPy number in it would not load."""
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return tuple(map(plain, value))
    return value if type(value) in (type(None), bool, int, float, str) else value.item()


@dataclass(frozen=True)
class Recipe:
    """How a network learns. What you leave out, `train` sets to suit the data and the weights.

    Args:
        batch_size: samples in one forward pass of one process.
        accumulate: forward passes for each update of the weights.
        weight_decay: for convolutions' and linear layers' weights only.
        warmup: the share of the run over which the learning rate rises.
        step_schedule: (epochs, factor) by which the rate falls, in place of `schedule`.
        augment: any of "zoom" (random resized crops), "flip", "shift", "shuffle" (the time steps'
            order) and "crop" (each time step at a place of its own).
        train_steps: learn from this many random time steps of each sample. None is all.
        norm_scales: a new ResNet's norm weights, and those that end a block. None keeps ours.
        fit_norms: whether to rescale ImageNet weights' norms for spikes.
        neuron: `create_model`'s arguments for the neurons, such as {"spike_grad": "atan"}.
        schedule: how the rate falls to zero: "linear" or "cosine".
        stage_rates: shares of `lr` for a ResNet's four stages (the stem goes with the first) and
            its linear layer.
        zoom_area: the least share of the area that "zoom" keeps.
        train_size: the longer side of the training samples, if not the sensor's.
        mixup, cutmix: alpha of the beta distribution that mixes two samples. 0 is off.
        sync_norms: whether processes share batch statistics. None: if `batch_size` is under 16.
        freeze_norms: whether the norms of a ResNet's stages 2 to 4 keep the statistics that they
            start with, and ignore the batch's. Their weights still learn.
        logit_weight: how much a teacher's logits count beside its maps.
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
    augment: tuple[str, ...] | None = None
    train_steps: int | None = None
    norm_scales: tuple[float, float] | None = None
    fit_norms: bool | None = None
    neuron: dict[str, Any] = field(default_factory=dict)
    schedule: str = "linear"
    stage_rates: tuple[float, ...] | None = None
    zoom_area: float | None = None
    train_size: int | None = None
    mixup: float = 0.0
    cutmix: float = 0.0
    sync_norms: bool | None = None
    freeze_norms: bool = False
    logit_weight: float = 1.0

    def __new__(cls, *values: Any, **keywords: Any) -> "Recipe":
        recipe = super().__new__(cls)
        named = [item.name for item in fields(cls)][: len(values)]
        object.__setattr__(recipe, "_named", (*named, *keywords))
        return recipe

    def __post_init__(self) -> None:
        for name in (item.name for item in fields(self)):
            try:
                object.__setattr__(self, name, plain(getattr(self, name)))
            except AttributeError:
                raise ValueError(
                    f"{name} must be numbers or names, which a checkpoint can hold"
                ) from None
        for name, (holds, allowed) in self._rules().items():
            if not holds:
                raise ValueError(f"{name} must be {allowed}, not {getattr(self, name)!r}")
        if self.augment:
            object.__setattr__(self, "augment", tuple(sorted(set(self.augment))))

    def given(self) -> dict[str, Any]:
        """The settings that were chosen, and not left to `train`."""
        values = {name: getattr(self, name) for name in vars(self)["_named"]}
        return {k: v for k, v in values.items() if v is not None or k not in _NONE_IS_OPEN}

    def learning_rate(self, update: int, epoch_updates: int) -> float:
        total = self.epochs * epoch_updates
        rising = int(self.warmup * total)
        if update < rising:
            return self.lr * (update + 1) / (rising + 1)
        if self.step_schedule:
            epochs, factor = self.step_schedule
            return self.lr * factor ** (update // epoch_updates // epochs)
        if self.schedule == "cosine":
            return self.lr * (1 + math.cos(math.pi * (update - rising) / (total - rising))) / 2
        return self.lr * (total - update) / (total - rising)

    def _rules(self) -> dict[str, tuple[bool, str]]:
        def count(value: Any) -> tuple[bool, str]:
            return type(value) is int and value >= 1, "a whole number from 1"

        def choice(value: Any, choices: tuple[str, ...]) -> tuple[bool, str]:
            return value in choices, " or ".join(choices)

        rates = (1,) * 5 if self.stage_rates is None else self.stage_rates
        return {
            "epochs": count(self.epochs),
            "batch_size": count(self.batch_size),
            "accumulate": count(self.accumulate),
            "train_steps": count(1 if self.train_steps is None else self.train_steps),
            "train_size": count(1 if self.train_size is None else self.train_size),
            "optimizer": choice(self.optimizer, OPTIMIZERS),
            "schedule": choice(self.schedule, SCHEDULES),
            "lr": (0 < self.lr < math.inf, "above 0"),
            "weight_decay": (0 <= self.weight_decay < math.inf, "0 or more"),
            "mixup": (0 <= self.mixup < math.inf, "0 or more"),
            "cutmix": (0 <= self.cutmix < math.inf, "0 or more"),
            "logit_weight": (0 < self.logit_weight < math.inf, "above 0"),
            "freeze_norms": (type(self.freeze_norms) is bool, "True or False"),
            "warmup": (0 <= self.warmup < 1, "from 0 to below 1"),
            "label_smoothing": (0 <= self.label_smoothing < 1, "from 0 to below 1"),
            "zoom_area": (self.zoom_area is None or 0 < self.zoom_area <= 1, "above 0, up to 1"),
            "augment": (set(self.augment or ()) <= set(AUGMENTATIONS), f"some of {AUGMENTATIONS}"),
            "stage_rates": (len(rates) == 5 and min(rates) >= 0, "five numbers from 0"),
        }


_NONE_IS_OPEN = ("augment", "fit_norms", "zoom_area")


# So that `help` lists the fields, and not the arguments of `__new__`.
Recipe.__new__.__wrapped__ = Recipe.__init__  # type: ignore[attr-defined]
