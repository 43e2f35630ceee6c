"""What an update makes smaller: a loss on the labels, a teacher's lesson, or both."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from .data.augmentation import mix
from .data.loading import Batch
from .network.classifier import Logits, equal_lengths
from .network.signatures import function_signature
from .network.teaching import Teaching
from .settings.recipe import LOSSES, Recipe

Loss = Callable[[Tensor, Tensor], Tensor]
_TET_WEIGHT = 1e-3


def tet_loss(logits: Tensor, labels: Tensor, label_smoothing: float = 0.0) -> Tensor:
    """Temporal efficient training (Deng et al. 2022), for logits (T, B, classes)."""
    each_time_step = functional.cross_entropy(
        logits.flatten(0, 1), labels.repeat(len(logits)), label_smoothing=label_smoothing
    )
    return (1 - _TET_WEIGHT) * each_time_step + _TET_WEIGHT * (logits - 1).square().mean()


def loss_name(loss: str | Loss) -> str:
    if callable(loss):
        return function_signature(loss)
    if loss not in LOSSES:
        raise ValueError(f"loss is a function, or {' or '.join(LOSSES)}, not {loss!r}")
    return loss


@dataclass(frozen=True)
class Objective:
    recipe: Recipe
    loss: str | Loss = "cross-entropy"
    teaching: Teaching | None = None
    labelled: bool = True

    def __call__(
        self, network: Any, batch: Batch, autocast: Any, seed: int
    ) -> tuple[Tensor, Tensor, Tensor]:
        """The loss, each sample's logits, and the labels that those are scored against."""
        frames, labels, lengths, share = batch.frames, batch.labels, batch.lengths, 1.0
        if self.recipe.mixup or self.recipe.cutmix:
            frames, share = mix(frames, self.recipe, np.random.default_rng(seed))
            lengths = None if lengths is None else lengths.maximum(lengths.roll(1))
        with autocast:
            logits = network(frames, lengths, with_maps=bool(self.teaching))
            mean, losses = logits.mean(), []
            if self.teaching:
                lesson_loss, taught = self.teaching.lesson(
                    batch.extras[0], logits.maps, mean, self.recipe.logit_weight
                )
                losses.append(lesson_loss)
        if not self.labelled:
            labels = taught.argmax(1)
        elif share == 1:
            losses.append(self._on_labels(logits, mean, labels))
        else:
            losses.append(share * self._on_labels(logits, mean, labels))
            losses.append((1 - share) * self._on_labels(logits, mean, labels.roll(1)))
        return sum(losses[1:], losses[0]), mean, labels

    def _on_labels(self, logits: Logits, mean: Tensor, labels: Tensor) -> Tensor:
        smoothing = self.recipe.label_smoothing
        if self.loss == "cross-entropy":
            return functional.cross_entropy(mean, labels, label_smoothing=smoothing)
        loss = self.loss if callable(self.loss) else partial(tet_loss, label_smoothing=smoothing)
        parts = [  # so that no loss sees padding
            loss(steps.transpose(0, 1), labels[rows]).mean() * (len(steps) / len(labels))
            for rows, steps in equal_lengths(logits.steps.transpose(0, 1), logits.lengths)
        ]
        return torch.stack(parts).sum()
