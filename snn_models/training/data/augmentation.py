"""The augmentations that a recipe names: of a picture, of its frames, and of a batch."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from torch import Tensor

from tonic_esimagenet import (
    RandomFlip,
    RandomResizedCrop,
    RandomShift,
    RandomStepCrop,
    RandomStepSubset,
    ShuffleSteps,
)

from ..settings.recipe import Recipe
from .inputs import Inputs
from .splits import Splits

_SHIFT_SHARE = 1 / 28
_CROPPED_SHARE = 1 / 16
_STRONG_ZOOM = 0.5  # a crop that may lose more than this need not keep the picture's shape either


def augmented(splits: Splits, recipe: Recipe, seed: int, taught: bool) -> Inputs:
    """The training samples as the network learns from them."""
    inputs, shape = replace(splits.training, seed=seed), splits.shape
    names, odg = set(recipe.augment or ()), inputs.odg
    if not (names or recipe.train_steps or recipe.train_size or taught):
        return inputs
    if len(shape) != 4 or shape[1] != 2:
        raise ValueError(f"augmentations are for frames (T, 2, H, W), and these are {shape}")
    scale = (recipe.train_size or max(shape[2:])) / max(shape[2:])
    height, width = (max(round(side * scale), 1) for side in shape[2:])
    path = odg.positions if odg else None
    chosen: list[Any] = []
    if "zoom" in names or recipe.train_size or taught:
        zoom = _zoom(recipe.zoom_area if "zoom" in names else None)
        if odg and inputs.has_pictures:
            smaller = replace(odg, size=(width, height)) if recipe.train_size else odg
            smaller = replace(smaller, output="frames")
            zoom, names = replace(zoom, mirror="flip" in names), names - {"flip"}
            inputs = replace(inputs, view=zoom, view_odg=smaller, with_colours=taught)
        else:
            chosen.append(replace(zoom, path=path, size=(width, height)))
    # A path that cannot be mirrored would show the network moves that it never meets again.
    if "flip" in names and (path is None or RandomFlip.can_follow(path)):
        chosen.append(RandomFlip(path=path))
    if "shift" in names:
        chosen.append(RandomShift(math.ceil(min(width, height) * _SHIFT_SHARE)))
    if "shuffle" in names:
        chosen.append(ShuffleSteps())
    if "crop" in names:
        cropped = int(min(width, height) * _CROPPED_SHARE)
        chosen.append(RandomStepCrop((width - cropped, height - cropped)))
    if recipe.train_steps:  # last, as a flip needs every time step
        chosen.append(RandomStepSubset(recipe.train_steps))
    return replace(inputs, augmentations=chosen)


def _zoom(area: float | None) -> RandomResizedCrop:
    if area is None:
        return RandomResizedCrop((1, 1), (1, 1), fill=False)
    if area < _STRONG_ZOOM:
        return RandomResizedCrop((area, 1))
    return RandomResizedCrop((area, 1), (0.9, 1.1), fill=False)


def mix(frames: Tensor, recipe: Recipe, rng: np.random.Generator) -> tuple[Tensor, float]:
    """Each sample mixed with the one before it, by mixup or CutMix, and its own share of that."""
    cuts = recipe.cutmix and (not recipe.mixup or rng.random() < 0.5)
    alpha = recipe.cutmix if cuts else recipe.mixup
    share = float(rng.beta(alpha, alpha))
    share = max(share, 1 - share)
    if not cuts:
        frames = frames if frames.is_floating_point() else frames.float()
        return frames.roll(1, 0).lerp_(frames, share), share
    sides = np.array(frames.shape[-2:])
    height, width = box = (sides * math.sqrt(1 - share)).round().astype(int)
    top, left = rng.integers(0, sides - box, endpoint=True)
    place = (..., slice(top, top + height), slice(left, left + width))  # the same at all times
    mixed = frames.clone()
    mixed[place] = frames[place].roll(1, 0)
    return mixed, float(1 - box.prod() / sides.prod())
