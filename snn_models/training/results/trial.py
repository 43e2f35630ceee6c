"""A trained network, made ready to run, and data that fits it."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from tonic_esimagenet import ODG, class_names, imagenet_ids

from ...layers.modes import in_eval_mode
from ...networks.authors import AuthorsResNet, load_authors_checkpoint
from ...networks.checkpoint import NotACheckpointError, checkpoint_file
from ...networks.resnet import ResNet2D
from ..data.inputs import Inputs
from ..data.opening import Data, describe, odg_of, open_data
from ..network.classifier import Classifier
from ..network.trained import load_checkpoint, trained_on
from ..process.hardware import Hardware

Network = str | os.PathLike[str] | nn.Module
BATCH_SIZE = 32


def open_network(run: Network, neuron: str | None = None) -> tuple[nn.Module, dict[str, Any]]:
    """The network of a run, a file or in memory, and what is known of the data that it learnt."""
    if isinstance(run, nn.Module):
        model = run.module if isinstance(run, DistributedDataParallel | nn.DataParallel) else run
    else:
        try:
            model = load_checkpoint(run)
        except NotACheckpointError:
            model = load_authors_checkpoint(checkpoint_file(run), neuron).float()
    known = dict(getattr(model, "trained_on", {}))
    if isinstance(model, AuthorsResNet) and not known:
        known = {"odg": ODG().settings, "class_ids": imagenet_ids()}
    if isinstance(model, ResNet2D | AuthorsResNet) and model.conv1.in_channels == 1:
        known["reconstruction"] = known.get("reconstruction") or "edge-integral"
    return model, trained_on(known)


def odg_settings(known: Mapping[str, Any], given: Mapping[str, Any] | None) -> dict[str, Any]:
    """The network's own settings, or the given ones if it has none."""
    if known["odg"]:
        ODG(**known["odg"]).check_settings(given or {}, "the network's training data")
    return dict(known["odg"] or given or {})


@contextmanager
def answering(model: nn.Module, hardware: Hardware) -> Iterator[Classifier]:
    """The network on the device, in eval mode and full precision. Afterwards all is as it was."""
    home = next((value.device for value in chain(model.parameters(), model.buffers())), None)
    network = Classifier(model)
    try:
        with (
            in_eval_mode(model),
            hardware.in_use(),
            torch.no_grad(),
            torch.autocast(hardware.device.type, enabled=False),
        ):
            yield network.to(hardware.device).eval()
    finally:
        network.rest()
        model.to(home)


def batch_rows(samples: int, batch_size: int) -> list[range]:
    if batch_size < 1:
        raise ValueError(f"batch_size is a whole number from 1, not {batch_size}")
    rows = range(samples)
    return [rows[start : start + batch_size] for start in rows[::batch_size]]


def first_batch(inputs: Inputs, device: torch.device) -> Tensor:
    """The first sample alone, which tells the shapes of a network's input and output."""
    return torch.as_tensor(inputs[0][0])[None].to(device)


def for_outputs(known: dict[str, Any], outputs: int) -> dict[str, Any]:
    """Without the classes, if the network has been given another head since it learnt them."""
    fits = len(known["class_ids"] or ()) == outputs
    return known if fits else known | {"class_ids": None, "classes": None, "numbered": False}


def named_classes(known: Mapping[str, Any], outputs: int) -> dict[str, list[str]]:
    """The `class_ids` and `classes` of a network's outputs, which are numbers if nothing tells."""
    ids = list(known["class_ids"] or [])
    names = list(known["classes"] or class_names(ids))
    rest = [str(label) for label in range(len(ids), outputs)]
    return {"class_ids": ids + rest, "classes": names + rest}


@dataclass(frozen=True)
class Trial:
    """A network with the validation split of some data, or else with its only split."""

    model: nn.Module
    known: dict[str, Any]
    inputs: Inputs
    split: str
    is_folder: bool

    def match_classes(self, outputs: int) -> tuple[dict[str, list[str]], list[int]]:
        """The network's `named_classes`, and its label for each of the data's."""
        known, found = for_outputs(self.known, outputs), describe(self.inputs.dataset)
        ids = found["class_ids"]
        is_nameless = known["numbered"] and not set(ids or ()) & set(known["class_ids"])
        if ids and (is_nameless or not known["class_ids"]):
            if len(ids) < outputs == len(imagenet_ids()) and set(ids) <= set(imagenet_ids()):
                known = {"class_ids": imagenet_ids(), "classes": None}
            elif len(ids) > outputs or (len(ids) < outputs and self.is_folder):
                raise ValueError(
                    f"the data has {len(ids)} classes, and the network {outputs} without names: "
                    "give a dataset whose labels are the network's"
                )
            else:
                known = found
        named = named_classes(known, outputs)
        if not ids or ids == named["class_ids"][: len(ids)]:
            return named, list(range(outputs))
        label_of = {name: label for label, name in enumerate(named["class_ids"])}
        if odd := [name for name in ids if name not in label_of]:
            raise ValueError(
                f"the network learnt {len(label_of)} classes and the data has {len(ids)}, "
                f"which are not the same: {odd[0]!r} is in only one of them"
            )
        return named, [label_of[name] for name in ids]


def open_trial(
    run: Network, data: Data, neuron: str | None = None, odg: Mapping[str, Any] | None = None
) -> Trial:
    model, known = open_network(run, neuron)
    settings, is_folder = odg_settings(known, odg), isinstance(data, str | os.PathLike)
    splits = open_data(data, settings, known["class_ids"] if known["subset"] else None)
    split, dataset = ("val", splits["val"]) if "val" in splits else ("all", splits["train"])
    if made_by := odg_of(dataset):
        made_by.check_settings(settings, "the data")
    inputs = Inputs(dataset, np.arange(len(dataset)), known["reconstruction"])
    if is_folder and not settings:
        check_sensor(known, inputs[0][0].shape, "the data")
    return Trial(model, known, inputs, split, is_folder)


def check_sensor(known: Mapping[str, Any], shape: Any, name: str) -> None:
    """A network that pools over space would take frames of any size, and answer nonsense."""
    if known["input_shape"] and tuple(shape[1:]) != tuple(known["input_shape"][1:]):
        raise ValueError(
            f"{name} gives frames of shape {tuple(shape)}, but the network learnt from "
            f"{tuple(known['input_shape'])}"
        )
