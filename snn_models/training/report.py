"""Telling the user how a run is going: a progress bar, a line an epoch, and TensorBoard."""

from pathlib import Path
from typing import Any

from torch.utils.tensorboard import SummaryWriter
from tqdm import tqdm


class Report:
    """Does nothing without a `folder`, which is how all but one process get it."""

    def __init__(
        self, folder: Path | None, first_step: int, steps: int, step_samples: int, visible: bool
    ) -> None:
        self._step_samples = step_samples
        # What an interrupted run logged after its checkpoint is dropped.
        self._board = folder and SummaryWriter(
            str(folder / "tensorboard"), purge_step=first_step + 1
        )
        self._bar = tqdm(
            desc="training",
            initial=first_step * step_samples,
            total=steps * step_samples,
            unit=" samples",
            smoothing=0.05,
            dynamic_ncols=True,
            disable=not (folder and visible),
        )

    def step_done(self) -> None:
        self._bar.update(self._step_samples)

    def running(self, step: int, lr: float, scores: dict[str, float]) -> None:
        self._bar.set_postfix_str(f"loss {scores['loss']:.3f}", refresh=False)
        self._log(step, "running", {"lr": lr, "loss": scores["loss"], "top1": scores["top1"]})

    def epoch_done(self, step: int, line: dict[str, Any]) -> None:
        for group in ("train", "val", "firing_rates"):
            self._log(step, group, line.get(group, {}))
        if not self._bar.disable:
            self._bar.write(summary(line))

    def close(self) -> None:
        self._bar.close()
        if self._board:
            self._board.close()

    def _log(self, step: int, group: str, values: dict[str, float]) -> None:
        if self._board:
            for name, value in values.items():
                self._board.add_scalar(f"{group}/{name}", value, step)


def accuracy(scores: dict[str, Any]) -> str:
    return f"top-1 {scores['top1']:.1%}, top-5 {scores['top5']:.1%}, loss {scores['loss']:.3f}"


def summary(line: dict[str, Any]) -> str:
    splits = [f"{split} {accuracy(line[split])}" for split in ("train", "val") if split in line]
    return f"epoch {line['epoch']}: {'; '.join(splits)}"
