"""The settings that suit a network, its starting weights and its data."""

from dataclasses import dataclass
from typing import Any

from .recipe import RECIPES, Recipe

_TAUGHT_SIZE = 160
# As near as each neuron gets to the ReLU that ImageNet weights expect.
_FROM_IMAGENET: dict[str | None, dict[str, Any]] = {
    "liaf": {"neuron": {"beta": 0.05, "negative_slope": 0.0}},
    "lif": {"fit_norms": True, "neuron": {"beta": 0.3}},
    "sew": {"fit_norms": True},
}


@dataclass(frozen=True)
class Situation:
    kind: str | None  # of `names.MODELS`, or None for a network of the user's
    layers: int | None
    builds_neurons: bool  # which a module that the user built has already
    from_imagenet: bool  # whether the starting weights are a standard ResNet's
    neuron: dict[str, Any]  # the settings of the neurons that the starting weights come from
    taught: bool
    as_student: dict[str, Any]  # the settings with which the starting weights were taught
    imagenet_classes: bool
    may_zoom: bool  # whether the data is ODG's, with no transform of the user's
    shape: tuple[int, ...]  # of a sample's frames


def chosen_settings(
    recipe: str | Recipe, changes: dict[str, Any], kind: str | None
) -> dict[str, Any]:
    """What the user chose: by a recipe's name or fields, and by `changes`."""
    if recipe == "paper":
        recipe = Recipe(
            batch_size=22,
            optimizer="adam",
            lr=0.03,
            weight_decay=0,
            warmup=0,
            step_schedule=(10, 0.1) if kind in ("2d", "3d") else (15, 0.3),
            label_smoothing=0,
            augment=(),
            norm_scales=(1, 1) if kind else None,
            fit_norms=False,
        )
    elif not isinstance(recipe, Recipe):
        if recipe != "default":
            raise ValueError(f"unknown recipe {recipe!r}: choose from {', '.join(RECIPES)}")
        recipe = Recipe()
    return recipe.given() | Recipe(**changes).given()


def suited_recipe(chosen: dict[str, Any], situation: Situation, is_paper: bool = False) -> Recipe:
    """A whole recipe: the chosen settings, and for the rest those that suit."""
    is_photographs = situation.imagenet_classes
    settings: dict[str, Any] = {
        # Elsewhere a mirrored picture may mean something else, as a digit or an arrow does.
        "augment": ("flip",) * is_photographs + ("zoom",) * situation.may_zoom,
        "zoom_area": 0.3 if is_photographs else 0.8,
        "fit_norms": False,
        "neuron": situation.neuron,
    }
    if situation.from_imagenet and not is_paper:
        settings |= _FROM_IMAGENET.get(situation.kind, {})
    if situation.taught and not is_paper:
        settings |= _taught(situation) | situation.as_student
    neuron = settings["neuron"] | chosen.get("neuron", {}) if situation.builds_neurons else {}
    settings |= chosen | {"neuron": neuron}
    return Recipe(**settings)


def _taught(situation: Situation) -> dict[str, Any]:
    settings: dict[str, Any] = {"batch_size": 16, "weight_decay": 0.0}
    if situation.imagenet_classes:
        settings["zoom_area"] = 0.25
    if max(situation.shape[-2:]) > _TAUGHT_SIZE:
        settings["train_size"] = _TAUGHT_SIZE
    if situation.from_imagenet:
        # Early stages must learn to read events. Late ones, and ImageNet's head, are nearly right.
        head = 0.0 if situation.imagenet_classes else 1.0
        settings["stage_rates"] = (1.0, 0.5, 0.233, 0.1, head)
        settings["lr"] = 5e-4 if situation.layers == 50 else 3e-3
        # A small batch's statistics are noise that the teacher lacks. Spikes need their own.
        as_relu = situation.kind == "liaf" and situation.builds_neurons
        settings["freeze_norms"] = as_relu or situation.kind == "2d"
        if as_relu:
            # Without memory, each time step is a sample of its own.
            settings["neuron"] = {"beta": 0.0, "learn_beta": False, "negative_slope": 0.0}
            settings["train_steps"] = min(2, situation.shape[0])
            settings["logit_weight"] = 0.25  # so few time steps say little of the class
    return settings


def check_recipe(recipe: Recipe, situation: Situation, reconstructs: bool) -> None:
    augment, steps = set(recipe.augment or ()), situation.shape[0]
    for is_wrong, message in (
        (
            reconstructs and augment & {"shuffle", "crop"},
            "a 2D network sees a reconstruction, which shuffle and crop would ruin",
        ),
        (
            recipe.train_steps and (reconstructs or situation.kind == "3d"),
            "train_steps is for spiking networks: a 2D or 3D network needs every time step",
        ),
        ((recipe.train_steps or 0) > steps, f"train_steps is past the data's {steps} time steps"),
        (
            situation.taught and (augment & {"shift", "crop"} or recipe.mixup or recipe.cutmix),
            "a student must see its teacher's picture, so shift, crop, mixup and cutmix are out",
        ),
        (recipe.logit_weight != 1 and not situation.taught, "logit_weight needs a teacher"),
        (
            not situation.kind
            and any((recipe.norm_scales, recipe.stage_rates, recipe.freeze_norms)),
            "norm_scales, stage_rates and freeze_norms are for the ResNets of create_model",
        ),
    ):
        if is_wrong:
            raise ValueError(message)
