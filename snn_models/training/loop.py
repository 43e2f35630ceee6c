"""The training loop: epochs of steps, with checks, reports and checkpoints."""

import math
import time
from contextlib import closing
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from . import run_folder
from .evaluation import BATCH_SIZE, measure
from .hardware import Hardware
from .inputs import Inputs, loader
from .learner import Learner
from .report import Report
from .run_folder import Progress
from .scores import averages, no_scores

_STEPS_BETWEEN_CHECKS = 10  # a check makes a GPU, and every process, wait


@dataclass
class Run:
    """`identity` is what the checkpoint says of the data and the settings."""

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
        self.hardware.wait_for_all()  # so that no process goes on to read an older checkpoint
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
            line["firing_rates"] = line["val"].pop("firing_rates")
        progress.history.append(line)
        progress.epoch_sums, progress.epoch_seconds = Progress().epoch_sums, 0.0
        self._save()

    def _save(self) -> None:
        if self.hardware.leads:
            parts = self.learner.state() | self.identity | {"progress": asdict(self.progress)}
            run_folder.write_checkpoint(self.folder, **parts)
            run_folder.write_metrics(self.folder, self.progress.history)
        self.saved_at = time.monotonic()
