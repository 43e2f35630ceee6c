"""Measuring a network on a dataset."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from tqdm import tqdm

from tonic_esimagenet import ODG, imagenet_ids

from ..analysis.activity import Activity
from ..networks.authors import load_authors_checkpoint
from ..networks.checkpoint import (
    NotACheckpointError,
    checkpoint_file,
    read_checkpoint,
)
from ..networks.resnet import ResNet
from .classifier import Classifier
from .data import Data, describe, open_data, spread_rows
from .hardware import Hardware, connect
from .inputs import Inputs, loader
from .scores import averages, no_scores, score
from .trained import restore_model

BATCH_SIZE = 32
_FIRING_SAMPLES = 8


@dataclass(frozen=True)
class Trial:
    """A trained network and data that fits it."""

    model: ResNet
    inputs: Inputs
    split: str
    labels: Tensor  # the network's label for each of the data's


def open_trial(run: str | os.PathLike[str], data: Data, neuron: str | None = None) -> Trial:
    """The network of a run or an authors' file, with the validation split, or else the only one."""
    path = checkpoint_file(run)
    try:
        content = read_checkpoint(path)
        model, expected = restore_model(content, path), content["data"]
    except NotACheckpointError:
        model = load_authors_checkpoint(path, neuron).float()
        grey = "edge-integral" if model.conv1.in_channels == 1 else None
        expected = {"odg": ODG().settings, "class_ids": imagenet_ids(), "reconstruction": grey}
    known = expected["class_ids"]
    splits = open_data(data, expected["odg"], known if expected.get("subset") else None)
    split, dataset = ("val", splits["val"]) if "val" in splits else ("all", splits["train"])
    found = describe(dataset)
    dataset.odg.check_settings(expected["odg"], "the data")
    # Only WordNet ids say for certain which of a network's classes a few of them are.
    is_known_part = set(found["class_ids"]) <= set(known) & set(imagenet_ids())
    if sorted(found["class_ids"]) != sorted(known) and not is_known_part:
        odd = sorted(set(found["class_ids"]) ^ set(known))
        raise ValueError(
            f"{path} learnt {len(known)} classes and the data has {len(found['class_ids'])}, "
            f"which are not the same: {odd[0]!r} is in only one of them"
        )
    label_of = {name: label for label, name in enumerate(known)}
    labels = torch.tensor([label_of[name] for name in found["class_ids"]])
    return Trial(
        model, Inputs(dataset, np.arange(len(dataset)), expected["reconstruction"]), split, labels
    )


def evaluate(
    run: str | os.PathLike[str],
    data: Data,
    *,
    neuron: str | None = None,
    batch_size: int = BATCH_SIZE,
    device: str | None = None,
    workers: int | None = None,
    progress: bool = True,
) -> dict[str, Any]:
    """`top1`, `top5`, `loss`, `samples`, `firing_rates` and the `split` that they are for.

    Args:
        run: a run's folder or checkpoint, or one of the authors' files (see `neuron`).
        data: as for `train`. Its validation split is used, or all of it if it has no splits.
    """
    trial = open_trial(run, data, neuron)
    hardware = connect(device)
    model, workers = trial.model.to(hardware.device), hardware.workers(workers)
    result = measure(model, trial.inputs, hardware, batch_size, workers, progress, trial.labels)
    rates = sample_firing_rates(model, trial.inputs, hardware.device)
    return {**result, "split": trial.split, "firing_rates": rates}


@torch.no_grad()
def measure(
    model: nn.Module, inputs: Inputs, hardware: Hardware, batch_size: int, workers: int,
    progress: bool, relabel: Tensor | None = None,
) -> dict[str, float]:  # fmt: skip
    """Every sample once, in float32. The batches are the same for any number of processes."""
    rows = range(len(inputs))
    batches = [rows[start : start + batch_size] for start in rows[::batch_size]]
    own = loader(inputs, batches[hardware.rank :: hardware.processes], hardware.device, workers)
    sums = no_scores(hardware.device)
    network = Classifier(model.eval())
    for batch in tqdm(own, "evaluating", leave=False, disable=not (progress and hardware.leads)):
        labels = batch.labels if relabel is None else relabel.to(hardware.device)[batch.labels]
        logits = network(batch.frames, batch.lengths).mean()
        sums += score(logits, labels, functional.cross_entropy(logits, labels))
    return averages(hardware.total(sums).tolist())


def spread_samples(inputs: Inputs, count: int, device: torch.device | str) -> Iterator[Tensor]:
    """Up to `count` samples from all over the data, in small batches."""
    rows = spread_rows(len(inputs), count)
    batches = [rows[start : start + 4] for start in range(0, len(rows), 4)]
    return (batch.frames for batch in loader(inputs, batches, torch.device(device), 0))


def sample_firing_rates(model: nn.Module, inputs: Inputs, device: torch.device) -> dict[str, float]:
    with torch.no_grad(), Activity(model.eval()) as activity:
        for batch in spread_samples(inputs, _FIRING_SAMPLES, device):
            model(batch)
    return activity.firing_rates()
