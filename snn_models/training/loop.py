"""The training loop: epochs of updates, with checks, reports and checkpoints."""

import math
import time
from contextlib import closing
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor

from . import run_folder
from .data.inputs import Inputs, loader
from .learner import Learner
from .process.randomness import seed_for
from .process.termination import deferred_sigterm
from .report import Report
from .results.evaluation import measure
from .results.scores import averages, no_scores
from .run_folder import Progress

_UPDATES_BETWEEN_CHECKS = 10  # a check makes a GPU, and every process, wait


@dataclass
class Run:
    """`trials` are measured after each epoch. `identity` is the checkpoint's unchanging parts."""

    learner: Learner
    training: Inputs
    trials: dict[str, Inputs]
    folder: Path
    identity: dict[str, Any]
    progress: Progress
    workers: int
    checkpoint_seconds: float

    def __post_init__(self) -> None:
        self.recipe, self.hardware = self.learner.recipe, self.learner.hardware
        self.update_samples = self.identity["settings"]["samples_per_step"]
        self.epoch_updates = len(self.training) // self.update_samples
        self.saved_at = time.monotonic()

    def finish(self, visible: bool) -> dict[str, Any]:
        progress, epochs = self.progress, self.recipe.epochs
        folder = self.folder if self.hardware.leads else None
        self._write_metrics()
        if len(progress.history) < epochs:
            updates = epochs * self.epoch_updates
            report = Report(folder, progress.step, updates, self.update_samples, visible)
            with closing(report):
                for epoch in range(len(progress.history), epochs):
                    self._train_epoch(epoch, report)
                    self._close_epoch(epoch, visible)
                    report.epoch_done(progress.step, progress.history[-1])
        self.hardware.wait_for_all()  # so that no process goes on to read an older checkpoint
        return progress.history[-1]

    def _train_epoch(self, epoch: int, report: Report) -> None:
        """Learn up to the epoch's end, or up to SIGTERM, and save."""
        progress, hardware, end = self.progress, self.hardware, (epoch + 1) * self.epoch_updates
        inputs = replace(self.training, epoch=epoch)
        batches = iter(loader(inputs, self._rows(epoch), hardware.device, self.workers))
        asks_at_once = hardware.processes == 1 or hardware.device.type == "cpu"
        sums, since = no_scores(hardware.device), time.monotonic()
        self.learner.start_epoch()
        with deferred_sigterm() as sigterm, closing(batches):
            while progress.step < end:
                lr = self.recipe.learning_rate(progress.step, self.epoch_updates)
                sums += self.learner.update(batches, lr, seed_for(inputs.seed, progress.step))
                progress.step += 1
                report.update_done()
                is_due = progress.step % _UPDATES_BETWEEN_CHECKS == 0 or progress.step == end
                stops = (is_due or asks_at_once) and hardware.anyone(sigterm.received)
                if not (is_due or stops):
                    continue
                report.running(progress.step, lr, self._checked(sums))
                progress.epoch_seconds += time.monotonic() - since
                if stops:
                    sigterm.received = True
                    break
                if time.monotonic() - self.saved_at >= self.checkpoint_seconds:
                    self._save()
                sums, since = no_scores(hardware.device), time.monotonic()
            self._save()  # before validation, which may run out of memory or time
            hardware.wait_for_all()

    def _rows(self, epoch: int) -> np.ndarray:
        """This process's batches for the rest of the epoch. Samples that fill no update wait."""
        order = np.random.default_rng([self.training.seed, epoch]).permutation(len(self.training))
        shape = (self.epoch_updates, self.recipe.accumulate, self.hardware.processes, -1)
        updates = order[: self.epoch_updates * self.update_samples].reshape(shape)
        remaining = updates[self.progress.step - epoch * self.epoch_updates :]
        return remaining[:, :, self.hardware.rank].reshape(-1, self.recipe.batch_size)

    def _checked(self, sums: Tensor) -> dict[str, float]:
        """Add the latest updates' scores to the epoch's, unless they broke the network."""
        recent, progress = self.hardware.total(sums).tolist(), self.progress
        if not (all(map(math.isfinite, recent)) and self.learner.is_finite()):
            raise FloatingPointError(
                f"the loss or the weights are not finite at update {progress.step}; any "
                f"checkpoint in {self.folder} is from before that. Try a lower learning rate"
            )
        progress.epoch_sums = np.add(progress.epoch_sums, recent).tolist()
        return averages(recent)

    def _close_epoch(self, epoch: int, visible: bool) -> None:
        progress, model, batch_size = self.progress, self.learner.model, self.recipe.batch_size
        line: dict[str, Any] = {"epoch": epoch + 1, "train": averages(progress.epoch_sums)}
        line["samples_per_second"] = line["train"]["samples"] / progress.epoch_seconds
        self.learner.share_buffers()
        for name, inputs in self.trials.items():
            line[name] = measure(model, inputs, self.hardware, batch_size, self.workers, visible)
            line["firing_rates"] = line[name].pop("firing_rates")
        progress.history.append(line)
        progress.epoch_sums, progress.epoch_seconds = Progress().epoch_sums, 0.0
        if epoch + 1 == self.recipe.epochs:  # any other line is in the next epoch's checkpoint
            self._save()
        self._write_metrics()

    def _save(self) -> None:
        if self.hardware.leads:
            parts = self.learner.state() | self.identity | {"progress": asdict(self.progress)}
            run_folder.write_checkpoint(self.folder, **parts)
        self.saved_at = time.monotonic()

    def _write_metrics(self) -> None:
        if self.hardware.leads:
            run_folder.write_metrics(self.folder, self.progress.history)
