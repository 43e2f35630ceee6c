"""The weights that a new run starts from: random ones, ImageNet's, or those of an earlier run."""

import hashlib
import os
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from torch import Tensor, nn

from tonic_esimagenet import imagenet_ids

from ...networks.checkpoint import NotACheckpointError, checkpoint_file, read_checkpoint
from ...networks.factory import create_model
from ...networks.names import MODELS
from ...networks.pretrained import fit_norms_to_spikes, is_standard, load_imagenet_weights
from ...networks.resnet import ResNet
from ...networks.weight_files import read_state_dict
from ..settings.recipe import Recipe

Source = str | os.PathLike[str]
_OF_A_STUDENT = ("lr", "stage_rates", "freeze_norms", "logit_weight", "train_steps")


@dataclass(frozen=True)
class Origin:
    source: Source | None = None
    digest: str | None = None
    is_imagenet: bool = False  # whether they are a standard ResNet's weights, for colour pictures
    weights: dict[str, Tensor] | None = None  # to keep as far as they fit
    config: dict[str, Any] = field(default_factory=dict)
    data: dict[str, Any] = field(default_factory=dict)
    settings: dict[str, Any] = field(default_factory=dict)  # of the run that made it
    lent: tuple[dict[str, Tensor], list[int] | None] | None = None  # a teacher's, and its labels

    def neuron(self, kind: str | None) -> dict[str, Any]:
        """Its neurons' settings, some of which are in no tensor, for a network of its own kind."""
        if kind is None or MODELS.get(self.config.get("name", ""), [None])[0] != kind:
            return {}
        others = ("name", "num_classes", "batch_first")
        return {name: value for name, value in self.config.items() if name not in others}

    def as_student(self, name: str | None, class_ids: list[str]) -> dict[str, Any]:
        """How it learnt from a teacher, if it did, and is this network with these classes."""
        is_same = (self.config.get("name"), self.data.get("class_ids")) == (name, class_ids)
        if not (name and is_same and self.settings.get("teacher")):
            return {}
        return {key: self.settings[key] for key in _OF_A_STUDENT if key in self.settings}


def read_origin(pretrained: Any, init: Source | None, may_be_gone: bool) -> Origin:
    if pretrained and init:
        raise ValueError("pretrained and init both give the starting weights: choose one")
    source = pretrained or init
    if not source or pretrained == "imagenet":
        return Origin(source or None, is_imagenet=bool(source))
    file = checkpoint_file(source)
    if may_be_gone and not file.exists():
        return Origin(source, is_imagenet=bool(pretrained))
    digest = file_digest(file)
    try:
        content = read_checkpoint(file)
    except NotACheckpointError:
        weights = read_state_dict(file)
        if pretrained or is_standard(weights):
            return Origin(source, digest, is_standard(weights))
        return Origin(source, digest, weights=weights)
    parts = content["weights"], content["model"], content["data"], content.get("settings", {})
    return Origin(source, digest, False, *parts)


def source_name(source: Any) -> Any:
    """Without its folder, so that a run can go on elsewhere."""
    return source and Path(source).name


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]


def imagenet_labels(class_ids: list[str]) -> list[int] | None:
    """ImageNet's label for each class, if all are named by its WordNet ids."""
    label_of = {class_id: label for label, class_id in enumerate(imagenet_ids())}
    return [label_of[name] for name in class_ids] if set(class_ids) <= label_of.keys() else None


def new_network(
    model: str | nn.Module, class_ids: list[str], origin: Origin, recipe: Recipe,
    chosen_neuron: Collection[str],
) -> tuple[nn.Module, str]:  # fmt: skip
    """The network at the start of a run, and some words on its weights."""
    if isinstance(model, str):
        try:
            model = create_model(model, len(class_ids), **recipe.neuron)
        except TypeError as error:
            raise ValueError(f"the neuron's settings {recipe.neuron} are wrong: {error}") from error
    if recipe.norm_scales and isinstance(model, ResNet):
        model.reset_norm_scales(*recipe.norm_scales)
    if origin.weights is not None:
        new = _keep_what_fits(model, class_ids, origin, tuple(chosen_neuron))
        but = f", but for {', '.join(new[:4])}{', ...' * (len(new) > 4)}" if new else ""
        return model, f"from {origin.source}{but}"
    if not origin.source:
        return model, "from its initial weights"
    if not (isinstance(model, ResNet) and hasattr(model, "config")):
        raise ValueError("pretrained is for the ResNets of create_model: give your own an init")
    source, labels = origin.lent or (origin.source, imagenet_labels(class_ids))
    load_imagenet_weights(model, source, MODELS[model.config["name"]][1], labels)
    if recipe.fit_norms:
        fit_norms_to_spikes(model)
    return model, f"from the weights of {origin.source}"


def _keep_what_fits(
    model: nn.Module, class_ids: list[str], origin: Origin, chosen_neuron: tuple[str, ...]
) -> list[str]:
    """Load the tensors that have the same name and shape, and give the names of the others."""
    own, offered = model.state_dict(), dict(origin.weights or {})
    known = origin.data.get("class_ids")
    if known and known != class_ids:  # each row of the head stands for a class
        row_of = {name: row for row, name in enumerate(known)}
        for key in _head(own, len(class_ids)):
            rows = offered.pop(key, None)
            if (
                rows is not None
                and rows.shape[:1] == (len(known),)
                and row_of.keys() >= {*class_ids}
            ):
                offered[key] = rows[[row_of[name] for name in class_ids]]
    configs = (
        origin.config,
        model.config if isinstance(model, ResNet) and hasattr(model, "config") else {},
    )
    kinds = {MODELS[name][0] for config in configs if (name := config.get("name")) in MODELS}
    if len(kinds) > 1 and kinds != {"lif", "liaf"}:  # whose neurons have other fixed constants
        offered = {key: value for key, value in offered.items() if ".neuron." not in key}
    kept = {
        key: value
        for key, value in offered.items()
        if key in own and value.shape == own[key].shape
        if not (".neuron." in key and key.rpartition(".")[2].startswith(chosen_neuron))
    }
    if not any(value.ndim > 1 for value in kept.values()):
        raise ValueError(f"{origin.source}: no layer's weights fit this network by name and shape")
    model.load_state_dict(kept, strict=False)
    return [key for key in own if key not in kept]


def _head(weights: dict[str, Tensor], classes: int) -> list[str]:
    """The last layer with a row for each class, and what follows it with a value for each."""
    keys = [key for key, value in weights.items() if value.shape[:1] == (classes,)]
    start = max((place for place, key in enumerate(keys) if weights[key].ndim > 1), default=0)
    return keys[start:]
