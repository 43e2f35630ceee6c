"""The augmentations that a recipe names."""

import math

from tonic_esimagenet import ODG
from tonic_esimagenet.transforms.augment import (
    Augmentation,
    RandomFlip,
    RandomShift,
    RandomStepCrop,
    RandomStepSubset,
    ShuffleSteps,
)

from .recipe import Recipe

_SHIFT_SHARE = 1 / 28
_CROPPED_SHARE = 1 / 16


def augmentations(recipe: Recipe, odg: ODG) -> list[Augmentation]:
    width, height, _ = odg.sensor_size
    side = min(width, height)
    cropped = int(side * _CROPPED_SHARE)
    known = {
        # A path that cannot be mirrored would show the network moves that it never meets again.
        "flip": RandomFlip.can_follow(odg.positions) and RandomFlip(path=odg.positions),
        "shift": RandomShift(math.ceil(side * _SHIFT_SHARE)),
        "shuffle": ShuffleSteps(),
        "crop": RandomStepCrop((width - cropped, height - cropped)),
    }
    chosen: list[Augmentation] = [
        transform for name, transform in known.items() if name in recipe.augment and transform
    ]
    if recipe.train_steps:  # last, as a flip needs every step
        if recipe.train_steps > odg.steps:
            raise ValueError(f"train_steps is past the data's {odg.steps} time steps")
        chosen.append(RandomStepSubset(recipe.train_steps))
    return chosen
