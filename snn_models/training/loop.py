"""The training loop."""

import math
import os
import time
from collections.abc import Mapping
from contextlib import closing, nullcontext
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from tonic_esimagenet.classes import imagenet_ids

from ..checkpoint import FILE_NAME, restore_model
from ..factory import create_model
from ..names import MODELS, model_kind
from ..pretrained import fit_norms_to_spikes, load_imagenet_weights
from ..resnet import ResNet
from . import run_folder
from .data import Data, Inputs, augmentations, describe, fingerprint, loader, open_data
from .evaluation import BATCH_SIZE, measure, sample_firing_rates
from .hardware import Hardware, connect
from .learner import Learner
from .recipe import Recipe, named_recipe
from .report import Report
from .run_folder import Progress
from .scores import averages, no_scores

CHECKPOINT_SECONDS = 120
_STEPS_BETWEEN_CHECKS = 10  # a check makes a GPU, and every process, wait


def train(
    data: Data,
    model: str,
    out: str | os.PathLike[str],
    *,
    recipe: str | Recipe = "default",
    pretrained: str | os.PathLike[str] | None = None,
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
        data: a dataset's or a picture folder's path, or {"train": ..., "val": ...} of
            `ESImageNet` or `ODGDataset`.
        model, pretrained: as for `create_model`.
        recipe: "default", "paper" or a `Recipe`. `changes` replace its fields: `epochs=5`.
        odg: `ODG`'s arguments for a picture folder, such as {"size": 64}.
        classes: a subset, as for `ESImageNet`.
        holdout: validate on this share of the training samples, not on the validation split.
        reconstruction: the 2D networks' input: "edge-integral" (default) or "least-squares".
        precision: "float32", "bfloat16" or "float16". The default is the device's fastest.
    """
    is_2d = model_kind(model) == "2d"
    if isinstance(recipe, str):
        recipe = named_recipe(recipe, model, bool(pretrained))
    recipe = replace(recipe, **changes)
    if is_2d and {"shuffle", "crop"} & set(recipe.augment):
        raise ValueError(f"{model} sees a reconstruction, which shuffle and crop would ruin")
    if reconstruction not in (None, "edge-integral", "least-squares"):
        raise ValueError(
            f'reconstruction is "edge-integral" or "least-squares": {reconstruction!r}'
        )
    if reconstruction and not is_2d:
        raise ValueError(f"{model} takes frames: only the 2D networks take a reconstruction")
    reconstruction = reconstruction or ("edge-integral" if is_2d else None)
    training, validation = _inputs(data, odg or {}, classes, holdout, reconstruction)
    augment = augmentations(recipe.augment, training.dataset.odg)
    folder = Path(out).expanduser()

    with connect(device) as hardware, run_folder.claim(folder) if hardware.leads else nullcontext():
        batches = hardware.processes * recipe.accumulate
        if len(training) < batches:
            raise ValueError(f"{len(training)} samples cannot fill the {batches} batches of a step")
        recipe = replace(recipe, batch_size=min(recipe.batch_size, len(training) // batches))
        about_data = describe(training.dataset)
        about_data |= {"subset": classes is not None, "reconstruction": reconstruction}
        settings = asdict(recipe) | {
            # A run may go on with more or fewer processes, if a step keeps its samples.
            "samples_per_step": recipe.batch_size * batches,
            "augment": sorted(recipe.augment),
            "model": model,
            "pretrained": pretrained and Path(pretrained).name,
            "training_data": fingerprint(training.dataset),
            "holdout": holdout,
            "seed": seed,
        }
        del settings["batch_size"], settings["accumulate"]
        if checkpoint := run_folder.find_checkpoint(folder, about_data, settings):
            network = restore_model(checkpoint, folder / FILE_NAME)
        else:
            network = _new_model(model, about_data["class_ids"], pretrained, recipe, seed)
        learner = Learner(network, recipe, hardware, hardware.precision(precision))
        if checkpoint:
            learner.restore(checkpoint)
        run = _Run(
            learner,
            hardware,
            replace(training, augmentations=augment, seed=seed),
            validation,
            folder,
            {"data": about_data, "settings": settings},
            Progress(**checkpoint["progress"]) if checkpoint else Progress(),
            hardware.workers(workers),
            checkpoint_seconds,
            progress,
        )
        return run.finish()


def _inputs(
    data: Data, odg: Mapping[str, Any], classes: Any, holdout: float | None, grey: str | None
) -> tuple[Inputs, Inputs | None]:
    splits = open_data(data, odg, classes)
    if "train" not in splits:
        raise ValueError(f"{data} has no training split")
    if "val" in splits and describe(splits["val"]) != describe(splits["train"]):
        raise ValueError("the training and validation data differ in classes or ODG settings")
    inputs = {name: Inputs(split, np.arange(len(split)), grey) for name, split in splits.items()}
    return inputs["train"].split_off(holdout) if holdout else (inputs["train"], inputs.get("val"))


def _new_model(
    name: str, class_ids: list[str], pretrained: Any, recipe: Recipe, seed: int
) -> ResNet:
    with torch.random.fork_rng(devices=[]):
        torch.random.default_generator.manual_seed(seed)
        model = create_model(name, len(class_ids), **recipe.neuron)  # type: ignore[arg-type]
    if recipe.norm_scales:
        model.reset_norm_scales(*recipe.norm_scales)
    if pretrained:
        label_of = {class_id: label for label, class_id in enumerate(imagenet_ids())}
        labels = [label_of[c] for c in class_ids] if set(class_ids) <= label_of.keys() else None
        load_imagenet_weights(model, pretrained, MODELS[name][1], labels)
        if recipe.fit_norms:
            fit_norms_to_spikes(model)
    return model


@dataclass
class _Run:
    learner: Learner
    hardware: Hardware
    training: Inputs
    validation: Inputs | None
    folder: Path
    identity: dict[str, dict[str, Any]]
    progress: Progress
    workers: int
    checkpoint_seconds: float
    visible: bool

    def __post_init__(self) -> None:
        self.recipe = self.learner.recipe
        self.step_samples = self.identity["settings"]["samples_per_step"]
        self.epoch_steps = len(self.training) // self.step_samples
        self.saved_at = time.monotonic()

    def finish(self) -> dict[str, Any]:
        progress, steps = self.progress, self.recipe.epochs * self.epoch_steps
        folder = self.folder if self.hardware.leads else None
        if folder:
            run_folder.write_metrics(folder, progress.history)
        if len(progress.history) < self.recipe.epochs:
            with closing(
                Report(folder, progress.step, steps, self.step_samples, self.visible)
            ) as report:
                for epoch in range(len(progress.history), self.recipe.epochs):
                    self._train_epoch(epoch, report)
                    self._close_epoch(epoch)
                    report.epoch_done(progress.step, progress.history[-1])
        return progress.history[-1]

    def _train_epoch(self, epoch: int, report: Report) -> None:
        progress, device = self.progress, self.hardware.device
        batches = iter(
            loader(replace(self.training, epoch=epoch), self._rows(epoch), device, self.workers)
        )
        end = (epoch + 1) * self.epoch_steps
        sums, since = no_scores(device), time.monotonic()
        self.learner.model.train()
        while progress.step < end:
            lr = self.recipe.learning_rate(progress.step, self.epoch_steps)
            sums += self.learner.step(batches, lr)
            progress.step += 1
            report.step_done()
            if progress.step % _STEPS_BETWEEN_CHECKS and progress.step < end:
                continue
            recent = self.hardware.total(sums).tolist()
            if not (all(map(math.isfinite, recent)) and self.learner.is_finite()):
                raise FloatingPointError(
                    f"the loss or the weights are not finite at step {progress.step}; any "
                    f"checkpoint in {self.folder} is from before that. Try a lower learning rate"
                )
            report.running(progress.step, lr, averages(recent))
            progress.epoch_sums = np.add(progress.epoch_sums, recent).tolist()
            progress.epoch_seconds += time.monotonic() - since
            if time.monotonic() - self.saved_at >= self.checkpoint_seconds:
                self._save()
            sums, since = no_scores(device), time.monotonic()

    def _rows(self, epoch: int) -> np.ndarray:
        """This process's batches for the rest of the epoch. Samples that fill no step wait."""
        order = np.random.default_rng([self.training.seed, epoch]).permutation(len(self.training))
        shape = (self.epoch_steps, self.recipe.accumulate, self.hardware.processes, -1)
        steps = order[: self.epoch_steps * self.step_samples].reshape(shape)
        remaining = steps[self.progress.step - epoch * self.epoch_steps :, :, self.hardware.rank]
        return remaining.reshape(-1, self.recipe.batch_size)

    def _close_epoch(self, epoch: int) -> None:
        progress, model = self.progress, self.learner.model
        line: dict[str, Any] = {"epoch": epoch + 1, "train": averages(progress.epoch_sums)}
        line["samples_per_second"] = line["train"]["samples"] / progress.epoch_seconds
        if self.validation:
            line["val"] = measure(
                model, self.validation, self.hardware, BATCH_SIZE, self.workers, self.visible
            )
        unaugmented = self.validation or replace(self.training, augmentations=[])
        line["firing_rates"] = sample_firing_rates(model, unaugmented, self.hardware.device)
        progress.history.append(line)
        progress.epoch_sums, progress.epoch_seconds = Progress().epoch_sums, 0.0
        self._save()

    def _save(self) -> None:
        if self.hardware.leads:
            parts = self.learner.state() | self.identity | {"progress": asdict(self.progress)}
            run_folder.write_checkpoint(self.folder, **parts)
            run_folder.write_metrics(self.folder, self.progress.history)
        self.saved_at = time.monotonic()
