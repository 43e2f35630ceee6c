"""What a user's arguments come to: the data, the network, the recipe, and the run's identity."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import nn

from ..networks.checkpoint import FILE_NAME
from ..networks.names import MODELS, model_kind
from ..networks.resnet import ResNet
from .data.inputs import Inputs
from .data.splits import open_training_data
from .network.classifier import Classifier
from .network.origin import imagenet_labels, new_network, read_origin, source_name
from .network.signatures import neuron_constants, signature
from .network.teaching import open_teaching
from .network.trained import model_config, restore_model
from .objective import loss_name
from .process.hardware import Hardware
from .process.randomness import seeded
from .settings.defaults import Situation, check_recipe, chosen_settings, suited_recipe
from .settings.identity import filling, recipe_settings, resumed_recipe
from .settings.recipe import Recipe


@dataclass(frozen=True)
class Request:
    """The arguments of `train` that decide what is learnt."""

    data: Any
    model: Any
    folder: Path
    recipe: str | Recipe
    changes: dict[str, Any]
    pretrained: Any
    init: Any
    loss: Any
    teacher: Any
    odg: Any
    classes: Any
    holdout: float | None
    reconstruction: str | None
    seed: int


class Plan:
    """Building one checks the request, and writes nothing."""

    def __init__(self, request: Request, hardware: Hardware) -> None:
        self.request, self.hardware, taught = request, hardware, request.teacher is not None
        has_begun = (request.folder / FILE_NAME).exists()
        self.origin = read_origin(request.pretrained, request.init, may_be_gone=has_begun)
        self.model: Any = self.origin.config.get("name") if request.model is None else request.model
        self.name = _name_of(self.model)
        kind, layers = MODELS[self.name] if self.name else (None, None)
        self.chosen = chosen_settings(request.recipe, request.changes, kind)
        if callable(request.loss) and self.chosen.setdefault("label_smoothing", 0.0):
            raise ValueError("label_smoothing is for our losses: give it to your own loss instead")

        self.splits = open_training_data(
            request.data, request.odg or {}, self.origin.data.get("odg") or {}, request.classes,
            request.holdout, self._reconstruction(kind), may_lack_labels=taught,
        )  # fmt: skip
        self.teaching = (
            open_teaching(request.teacher, layers, self.splits, hardware) if taught else None
        )
        if self.teaching and not self.splits.counts:
            self.splits = self.splits.with_classes(self.teaching.class_ids)
        if isinstance(self.model, nn.Module):
            self._fit_to_module()
        elif self.teaching and request.pretrained is None and not request.init:
            self.origin = self.teaching.lent_weights(kind, layers)

        self.situation = Situation(
            kind,
            layers,
            builds_neurons=isinstance(self.model, str),
            from_imagenet=self.origin.is_imagenet,
            neuron=self.origin.neuron(kind),
            taught=taught,
            as_student=self.origin.as_student(self.name, self.splits.about["class_ids"]),
            imagenet_classes=imagenet_labels(self.splits.about["class_ids"]) is not None,
            may_zoom=self.splits.training.is_plain_odg,
            shape=self.splits.shape,
        )
        recipe = suited_recipe(self.chosen, self.situation, request.recipe == "paper")
        self.recipe = filling(recipe, len(self.splits.training), hardware.processes)
        self.facts = self._facts()

    def begin(self) -> tuple[nn.Module, Recipe, str]:
        """A new run's network and recipe, and some words on where its weights are from."""
        if self.splits.flaw:
            raise ValueError(self.splits.flaw)
        check_recipe(self.recipe, self.situation, bool(self.splits.about["reconstruction"]))
        class_ids, chosen_neuron = self.splits.about["class_ids"], self.chosen.get("neuron", ())
        with seeded(self.request.seed):
            model, story = new_network(
                self.model, class_ids, self.origin, self.recipe, chosen_neuron
            )
        return model, self.recipe, story

    def resume(self, checkpoint: dict[str, Any]) -> tuple[nn.Module, Recipe, str]:
        """The same for a stored run, which must be the one that was asked for."""
        folder, processes = self.request.folder, self.hardware.processes
        recipe = resumed_recipe(
            folder, checkpoint, self.splits.about, self.facts, self.chosen, self.recipe, processes
        )
        own = self.model if isinstance(self.model, nn.Module) else None
        story = f"as saved in {folder} after update {checkpoint['progress']['step']:,}"
        return restore_model(checkpoint, folder / FILE_NAME, own), recipe, story

    def classifier(self, model: nn.Module) -> Classifier:
        classifier = Classifier(model.to(self.hardware.device))
        classifier.inspect(self._sample())
        return classifier

    def identity(self, model: Any, recipe: Recipe) -> dict[str, Any]:
        """The checkpoint's parts that never change."""
        return {
            "model": model.config if isinstance(self.model, str) else model_config(model),
            "data": self.splits.about,
            "settings": recipe_settings(recipe, self.hardware.processes) | self.facts,
            "given": sorted(self.chosen),
        }

    def trials(self, batch_size: int, workers: int) -> dict[str, Inputs]:
        """What to measure after each epoch."""
        held_out, teaching = self.splits.validation, self.teaching
        trials = {"val": held_out} if held_out and self.splits.counts else {}
        if held_out and self.request.holdout and teaching and teaching.labels:
            trials["agreement"] = teaching.verdicts(held_out, self.hardware, batch_size, workers)
        return trials

    def _reconstruction(self, kind: str | None) -> str | None:
        asked = self.request.reconstruction
        if asked and kind not in ("2d", None):
            raise ValueError(
                f"{self.name} takes frames: only the 2D networks take a reconstruction"
            )
        earlier = getattr(self.model, "trained_on", self.origin.data).get("reconstruction")
        if kind != "2d":
            return None if kind else asked or earlier
        usual = "edge-integral" if self.request.teacher is None else "least-squares"
        return asked or earlier or usual

    def _fit_to_module(self) -> None:
        """A module needs an output for each class. Unnamed classes may leave some spare."""
        if self.chosen.get("neuron"):
            raise ValueError("neuron is for a network given by name: a module has its own neurons")
        outputs, classes = self.classifier(self.model).outputs, len(self.splits.about["class_ids"])
        if outputs > classes and self.splits.about["numbered"]:
            self.splits = self.splits.with_classes([str(label) for label in range(outputs)])
        elif outputs != classes and not self.splits.flaw:
            raise ValueError(
                f"the network has {outputs:,} outputs, and the data {classes:,} classes"
            )

    def _sample(self) -> torch.Tensor:
        return self.splits.training[0][0][None].to(self.hardware.device)

    def _facts(self) -> dict[str, Any]:
        request, model = self.request, self.model
        if isinstance(model, nn.Module):
            digest = signature(model) + neuron_constants(model)
            model = f"{self.name or type(model).__name__} {digest}"
        return {
            "model": model,
            "pretrained": source_name(request.pretrained),
            "init": source_name(request.init),
            "starting_weights": self.origin.digest,
            **(self.teaching.facts() if self.teaching else {"teacher": None}),
            "loss": loss_name(request.loss),
            "holdout": request.holdout,
            **self.splits.digests,
            "seed": request.seed,
        }


def _name_of(model: Any) -> str | None:
    """The name by which `create_model` builds or built the network."""
    if isinstance(model, str):
        model_kind(model)  # which refuses an unknown name
        return model
    if not isinstance(model, nn.Module):
        raise ValueError(
            "give the network's name with --model, or an nn.Module, unless --init holds a network "
            f"that has a name: not {model!r:.80}"
        )
    return getattr(model, "config", {}).get("name") if isinstance(model, ResNet) else None
