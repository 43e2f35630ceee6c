"""`train`: from a user's arguments to a finished run, new or resumed."""

import os
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Literal

from torch import nn

from . import run_folder
from .data.augmentation import augmented
from .data.opening import Data
from .learner import Learner
from .loop import Run
from .network.origin import Source
from .network.trained import carry, trained_on
from .objective import Loss, Objective
from .plan import Plan, Request
from .process.hardware import connect
from .process.randomness import seeded
from .report import opening
from .run_folder import Progress
from .settings.recipe import Recipe, plain

CHECKPOINT_SECONDS = 120
_LESS_MEMORY = "lower --batch-size and raise --accumulate to match, or lower --size"


def train(
    data: Data,
    model: str | nn.Module | None,
    out: str | os.PathLike[str],
    *,
    recipe: str | Recipe = "default",
    pretrained: Source | Literal[False] | None = None,
    init: Source | None = None,
    loss: str | Loss = "cross-entropy",
    teacher: Source | nn.Module | None = None,
    odg: Mapping[str, Any] | None = None,
    classes: Any = None,
    holdout: float | None = None,
    reconstruction: str | None = None,
    seed: int = 0,
    device: str | None = None,
    precision: str | None = None,
    workers: int | None = None,
    checkpoint_seconds: float = CHECKPOINT_SECONDS,
    progress: bool = True,
    **changes: Any,
) -> dict[str, Any]:
    """Train a network, or go on with the same run in `out`. Gives the last epoch's metrics.

    Args:
        data: a dataset's or a picture folder's path, or {"train": ..., "val": ...} of any datasets
            or lists of (frames, label).
        model: a name for `create_model`, None for that of `init`, or any module from frames
            (B, T, ...) to logits. A module is trained in place.
        recipe: "default", "paper" or a `Recipe`. `changes` replace its fields: `epochs=5`.
        pretrained: as for `create_model`. False keeps a student from taking its teacher's weights.
        init: a run or an exported file, of which every weight that fits is kept.
        loss: "cross-entropy" of the mean over time, "tet", or `loss(logits, labels)` for logits
            (T, B, classes).
        teacher: "imagenet", a standard ResNet's file, or a module for colour pictures.
        odg: `ODG`'s arguments for a picture folder, such as {"size": 64}.
        classes: a subset, as for `ESImageNet`.
        holdout: validate on this share of the training samples, not on the validation split.
        reconstruction: the 2D networks' input: "edge-integral" or "least-squares".
        precision: "float32", "bfloat16" or "float16". The default is the device's fastest.
    """
    folder, (holdout, seed) = Path(out).expanduser(), plain((holdout, seed))
    request = Request(
        data, model, folder, recipe, changes, pretrained, init, loss, teacher, odg, classes,
        holdout, reconstruction, seed,
    )  # fmt: skip
    hardware = connect(device)
    dtype, workers = hardware.precision(precision), hardware.workers(workers)
    with hardware.in_use(_LESS_MEMORY), seeded(seed, hardware.device), ExitStack() as held:
        plan = Plan(request, hardware)
        if hardware.leads:
            held.enter_context(run_folder.claim(folder))
        checkpoint = run_folder.find_checkpoint(folder)
        network, recipe, story = plan.resume(checkpoint) if checkpoint else plan.begin()
        training = augmented(plan.splits, recipe, seed, taught=bool(plan.teaching))
        if progress and hardware.leads:
            print(opening(plan.splits, recipe, plan.facts, story), flush=True)

        identity = plan.identity(network, recipe)
        objective = Objective(recipe, loss, plan.teaching, labelled=bool(plan.splits.counts))
        learner = Learner(plan.classifier(network), objective, hardware, dtype)
        held.callback(learner.close)
        done = Progress()
        if checkpoint:
            learner.restore(checkpoint)
            done, checkpoint = Progress(**checkpoint["progress"]), None  # which frees its weights

        trials = plan.trials(recipe.batch_size, workers)
        run = Run(learner, training, trials, folder, identity, done, workers, checkpoint_seconds)
        last = run.finish(visible=progress)
    carry(network, trained_on(plan.splits.about))
    return last
