"""From a user's arguments to a run, new or resumed."""

import os
import zlib
from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from tonic_esimagenet import imagenet_ids

from ..networks.checkpoint import FILE_NAME
from ..networks.factory import create_model
from ..networks.names import MODELS, model_kind
from ..networks.pretrained import fit_norms_to_spikes, load_imagenet_weights
from ..networks.resnet import ResNet
from . import run_folder
from .augmentation import augmentations
from .data import Data, describe, open_data, spread_rows
from .hardware import connect
from .inputs import Inputs
from .learner import Learner
from .loop import Run
from .recipe import Recipe, named_recipe, plain
from .run_folder import Progress
from .trained import restore_model

CHECKPOINT_SECONDS = 120
_FINGERPRINT_SAMPLES = 16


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
    recipe, (holdout, seed) = replace(recipe, **changes), plain((holdout, seed))
    if is_2d and {"shuffle", "crop"} & set(recipe.augment):
        raise ValueError(f"{model} sees a reconstruction, which shuffle and crop would ruin")
    if recipe.train_steps and model_kind(model) not in ("lif", "liaf"):
        raise ValueError(f"train_steps is for the spiking networks: {model} needs every step")
    if reconstruction not in (None, "edge-integral", "least-squares"):
        raise ValueError(
            f'reconstruction is "edge-integral" or "least-squares": {reconstruction!r}'
        )
    if reconstruction and not is_2d:
        raise ValueError(f"{model} takes frames: only the 2D networks take a reconstruction")
    reconstruction = reconstruction or ("edge-integral" if is_2d else None)
    is_folder = not isinstance(data, Mapping)  # a user's own datasets may transform at random
    if not is_folder and (odg or classes is not None):
        raise ValueError("odg and classes are for a folder: give them to your datasets instead")
    training, validation = _inputs(data, odg or {}, classes, holdout, reconstruction)
    augment = augmentations(recipe, training.dataset.odg)
    folder = Path(out).expanduser()

    hardware = connect(device)
    with hardware.in_use(), run_folder.claim(folder) if hardware.leads else nullcontext():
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
            "training_data": fingerprint(training.dataset, with_frames=is_folder),
            "validation_data": validation
            and fingerprint(validation.dataset, with_frames=is_folder),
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
        run = Run(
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


def fingerprint(dataset: Any, *, with_frames: bool) -> str:
    """Tells datasets apart by their labels and a few samples, however they are stored."""
    checksum = zlib.crc32(np.asarray(dataset.targets, np.int64).tobytes())
    for row in spread_rows(len(dataset), _FINGERPRINT_SAMPLES if with_frames else 0).tolist():
        checksum = zlib.crc32(dataset[row][0].tobytes(), checksum)
    return f"{len(dataset)} samples, checksum {checksum:08x}"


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
