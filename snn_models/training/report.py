"""Telling the user how a run is going: what it starts from, a progress bar, and a line an epoch."""

import sys
from collections import Counter
from dataclasses import asdict
from pathlib import Path
from typing import Any

from tonic_esimagenet import PictureFolder

from .data.splits import Splits
from .process.progress import progress_bar
from .settings.recipe import Recipe
from .tensorboard_log import TensorBoardLog

_MOST_LISTED = 12


class Report:
    """Does nothing without a `folder`, which is how all but one process get it."""

    def __init__(
        self, folder: Path | None, done: int, updates: int, update_samples: int, visible: bool
    ) -> None:
        self._update_samples = update_samples
        self._log = folder and TensorBoardLog(folder / "tensorboard", done)
        self._bar = progress_bar(
            desc="training",
            initial=done * update_samples,
            total=updates * update_samples,
            unit=" samples",
            smoothing=0.05,
            dynamic_ncols=True,
            disable=not (folder and visible),
        )

    def update_done(self) -> None:
        self._bar.update(self._update_samples)

    def running(self, update: int, lr: float, scores: dict[str, float]) -> None:
        self._bar.set_postfix_str(f"loss {scores['loss']:.3f}", refresh=False)
        if self._log:
            latest = {"lr": lr, "loss": scores["loss"], "top1": scores["top1"]}
            self._log.add(update, {"running": latest})

    def epoch_done(self, update: int, line: dict[str, Any]) -> None:
        if self._log:
            self._log.add(update, {k: group for k, group in line.items() if type(group) is dict})
        if not self._bar.disable:
            self._bar.write(summary(line))
            sys.stdout.flush()  # or a job's log would show it only at the end

    def close(self) -> None:
        self._bar.close()


def opening(splits: Splits, recipe: Recipe, facts: dict[str, Any], story: str) -> str:
    """What a run is about to do, so that a mistake shows before the hours are spent."""
    names, counts = splits.about["classes"], splits.counts
    listed = [f"{name} ({count:,})" for name, count in zip(names, counts, strict=False)]
    if len(listed) > _MOST_LISTED:
        listed[_MOST_LISTED - 1 :] = [f"... ({min(counts):,} to {max(counts):,} samples each)"]
    validation = f"{len(splits.validation):,}" if splits.validation else "none"
    lines = [
        f"{len(names):,} classes: " + (", ".join(listed) or "the teacher's"),
        f"samples: {len(splits.training):,} to train on, {validation} to validate on, "
        f"of shape {splits.shape}",
    ]
    pictures = getattr(splits.validation and splits.validation.dataset, "data", None)
    if splits.validation and isinstance(pictures, PictureFolder):  # it may be a test folder
        lines.append(f"validating on pictures such as {pictures.name(splits.validation.rows[0])}")
    examples = {item.reason: item.source for item in reversed(splits.left_out)}
    for reason, count in Counter(item.reason for item in splits.left_out).most_common():
        lines.append(f"skipped {count:,}, such as {examples[reason]}: {reason}")
    empty, probed = splits.empty
    if empty:
        lines.append(f"without events: {empty} of {probed} samples from all over the data")
    settings = asdict(recipe) | {"augment": ",".join(recipe.augment or ()) or "none"}
    settings |= {name: facts[name] for name in ("loss", "teacher", "seed")}
    if "zoom" not in (recipe.augment or ()):
        del settings["zoom_area"]
    if not facts["teacher"]:
        del settings["logit_weight"]
    if recipe.step_schedule:
        del settings["schedule"]
    shown = (f"{name} {value}" for name, value in settings.items() if value)
    return "\n".join([*lines, f"network: {facts['model']}, {story}", f"recipe: {', '.join(shown)}"])


def accuracy(scores: dict[str, Any]) -> str:
    return f"top-1 {scores['top1']:.1%}, top-5 {scores['top5']:.1%}, loss {scores['loss']:.3f}"


def summary(line: dict[str, Any]) -> str:
    parts = [f"{split} {accuracy(line[split])}" for split in ("train", "val") if split in line]
    if "agreement" in line:
        parts.append(f"agreement with the teacher {line['agreement']['top1']:.1%}")
    return f"epoch {line['epoch']}: {'; '.join(parts)}"
