"""Measuring a network on a dataset, in one pass."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from torch import nn

from ...analysis.activity import Activity
from ...analysis.prices import ADDITION_PICOJOULES, MULTIPLICATION_PICOJOULES, Cost
from ..data.inputs import Inputs, loader
from ..data.opening import Data
from ..network.classifier import Classifier, equal_lengths
from ..process.hardware import Hardware, connect
from ..process.progress import progress_bar
from .tally import Tally
from .trial import BATCH_SIZE, Network, Trial, answering, batch_rows, first_batch, open_trial


def evaluate(
    run: Network,
    data: Data,
    *,
    neuron: str | None = None,
    odg: Mapping[str, Any] | None = None,
    batch_size: int = BATCH_SIZE,
    device: str | None = None,
    workers: int | None = None,
    progress: bool = True,
    addition_pj: float = ADDITION_PICOJOULES,
    multiplication_pj: float = MULTIPLICATION_PICOJOULES,
) -> dict[str, Any]:
    """A network's results on every sample of a split, as JSON values.

    They are `top1`, `top5`, their `standard_error`, `loss`, `samples`, `split`, `firing_rates`,
    `cost` and `accuracy_by_time_steps`; for each of the network's `classes` and `class_ids`,
    `class_samples` and `class_accuracy`; `confusion`, as [true, predicted, count] for each cell
    that is not zero; and for each sample, its `labels`, `predictions` and `probabilities`.

    Args:
        run: a run's folder, a checkpoint, an exported `.safetensors`, one of the authors' files
            (see `neuron`) or any module.
        data: as for `train`. Its validation split is used, or all of it if it has no splits.
        odg: `ODG`'s arguments for a picture folder, if the network does not carry its own.
        addition_pj, multiplication_pj: the energy of one operation, in picojoules.
    """
    constants = {"addition_pj": addition_pj, "multiplication_pj": multiplication_pj}
    trial = open_trial(run, data, neuron, odg)
    return evaluate_trial(trial, batch_size, device, workers, progress, **constants)


def evaluate_trial(
    trial: Trial, batch_size: int = BATCH_SIZE, device: str | None = None,
    workers: int | None = None, progress: bool = True, **constants: float,
) -> dict[str, Any]:  # fmt: skip
    Cost([], **constants)  # refuses wrong ones before the pass
    hardware, inputs = connect(device), trial.inputs
    with answering(trial.model, hardware) as network:
        first = first_batch(inputs, hardware.device)
        time_steps, _, outputs = network(first).steps.shape
        classes, relabel = trial.match_classes(outputs)
        tally = Tally(len(inputs), relabel, hardware)
        activity = _run(network, inputs, tally, batch_size, hardware.workers(workers), progress)
    for row in np.flatnonzero(np.isnan(tally.losses))[:1]:
        raise FloatingPointError(f"the network's logits for sample {row} are not finite")
    result = tally.scores() | {"split": trial.split, "firing_rates": activity.firing_rates()}
    result |= {
        "cost": None if activity.uncounted else activity.cost(len(inputs), **constants).summary()
    }
    result |= classes | tally.details(len(classes["classes"]))
    if inputs.reconstruction or time_steps != first.shape[1]:  # it answers once, at the end
        result["accuracy_by_time_steps"] = []
    return result


def measure(
    model: nn.Module, inputs: Inputs, hardware: Hardware, batch_size: int, workers: int,
    progress: bool,
) -> dict[str, Any]:  # fmt: skip
    """Validation's part of `evaluate`: `loss`, `top1`, `top5`, `samples` and `firing_rates`."""
    with answering(model, hardware) as network:
        outputs = network(first_batch(inputs, hardware.device)).steps.shape[2]
        tally = Tally(len(inputs), list(range(outputs)), hardware)
        activity = _run(network, inputs, tally, batch_size, workers, progress)
    return tally.scores() | {"firing_rates": activity.firing_rates()}


def _run(
    network: Classifier, inputs: Inputs, tally: Tally, batch_size: int, workers: int, progress: bool
) -> Activity:
    """Every sample once. The batches are the same for any number of processes."""
    hardware = tally.hardware
    own = batch_rows(len(inputs), batch_size)[hardware.rank :: hardware.processes]
    batches = loader(inputs, own, hardware.device, workers)
    shown = progress and hardware.leads
    bar = progress_bar(batches, "evaluating", len(own), False, disable=not shown)
    with Activity(network.model) as activity, bar:
        for batch, rows in zip(bar, own, strict=True):
            # Padding would count as time steps in which neurons rest, and cost energy.
            for part, frames in equal_lengths(batch.frames, batch.lengths):
                tally.add(rows, part, network(frames).running(), batch.labels[part])
    hardware.total(activity.sums)
    tally.finish()
    return activity
