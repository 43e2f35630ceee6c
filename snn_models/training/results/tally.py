"""What a network answered for each sample, kept on its device until the pass is over."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from ..process.hardware import Hardware
from .scores import no_scores, ranks

_COLUMNS = ("given label", "label", "prediction", "rank", "loss", "loss of the prediction")


class Tally:
    """Each process fills its own samples' rows, so that the sum over all is the whole, in order.

    `relabel` is the network's label for each of the data's.
    """

    def __init__(self, samples: int, relabel: list[int], hardware: Hardware) -> None:
        self.hardware, zero = hardware, no_scores(hardware.device)
        self.relabel = torch.tensor(relabel, device=hardware.device)
        self.table = zero.new_zeros(samples, len(_COLUMNS))
        # Hits gained at each time step. A sample that has ended gains none, and keeps its answer.
        self.gains = zero.new_zeros(0)

    def add(self, rows: range, part: Any, running: Tensor, given: Tensor) -> None:
        """`running` is the mean logits up to each time step (T, B, classes) of `rows[part]`."""
        labels = self.relabel[given.clamp(0, len(self.relabel) - 1)]  # checked in `finish`
        logits, answers = running[-1], running.argmax(2)
        surprises = -logits.log_softmax(1).gather(1, torch.stack([labels, answers[-1]], 1))
        columns = torch.stack([given, labels, answers[-1], ranks(logits, labels)], 1)
        self.table[rows.start : rows.stop][part] = torch.cat([columns.to(self.table), surprises], 1)
        hits = (answers == labels).sum(1)
        self._lengthen(len(hits))
        self.gains[: len(hits)] += hits.diff(prepend=hits.new_zeros(1))

    def finish(self) -> None:
        """Join the processes' parts. This is the only wait for the device."""
        lengths = self.gains.new_zeros(self.hardware.processes)
        lengths[self.hardware.rank] = len(self.gains)
        self._lengthen(int(self.hardware.total(lengths).max()))
        self.hits = self.hardware.total(self.gains).cpu().numpy().astype(int).cumsum()
        table = self.hardware.total(self.table).cpu().numpy().astype(float)
        given, self.labels, self.predictions, self.ranks = table[:, :4].T.astype(int)
        self.losses, self.probabilities = table[:, 4], np.exp(-table[:, 5])
        for row in np.flatnonzero((given < 0) | (given >= len(self.relabel)))[:1]:
            raise ValueError(
                f"sample {row} has the label {given[row]}, but the classes are "
                f"0 to {len(self.relabel) - 1}"
            )

    def scores(self) -> dict[str, Any]:
        return {
            "loss": float(self.losses.mean()),
            "top1": float((self.ranks < 1).mean()),
            "top5": float((self.ranks < 5).mean()),
            "samples": len(self.ranks),
        }

    def details(self, classes: int) -> dict[str, Any]:
        """JSON values whose size grows with samples plus classes, never with their product."""
        scores, samples = self.scores(), len(self.ranks)
        counts = np.bincount(self.labels, minlength=classes).tolist()
        right = np.bincount(self.labels[self.ranks == 0], minlength=classes).tolist()
        cells, filled = np.unique(self.labels * classes + self.predictions, return_counts=True)
        return {
            "standard_error": {
                key: (scores[key] * (1 - scores[key]) / samples) ** 0.5 for key in ("top1", "top5")
            },
            "accuracy_by_time_steps": (self.hits / samples).tolist(),
            "class_samples": counts,
            "class_accuracy": [r / n if n else None for r, n in zip(right, counts, strict=True)],
            "confusion": np.column_stack([*np.divmod(cells, classes), filled]).tolist(),
            "labels": self.labels.tolist(),
            "predictions": self.predictions.tolist(),
            "probabilities": self.probabilities.round(6).tolist(),
        }

    def _lengthen(self, time_steps: int) -> None:
        if time_steps > len(self.gains):
            self.gains = functional.pad(self.gains, (0, time_steps - len(self.gains)))
