"""What tells one run from another, and the recipe that a run goes on with."""

from dataclasses import asdict, fields, replace
from pathlib import Path
from typing import Any

from .recipe import Recipe, plain

# How a run of an earlier checkpoint version learnt, in the settings that it could not name.
UNNAMED = {
    "schedule": "linear", "stage_rates": None, "zoom_area": None, "train_size": None, "mixup": 0.0,
    "cutmix": 0.0, "sync_norms": True, "loss": "cross-entropy", "freeze_norms": False,
    "logit_weight": 1.0,
}  # fmt: skip
_DATA = ("odg", "class_ids", "subset", "reconstruction")
# None where they cannot be told: in version 1, of random samples, or of a file that is gone.
_DIGESTS = ("training_content", "validation_content", "starting_weights", "teacher_weights")
_BATCH = ("batch_size", "accumulate")
_SHOWN_AS = {
    "samples_per_step": "batch size × accumulate × processes",
    "training_content": "training_data whose samples have the checksum",
    "validation_content": "validation_data whose samples have the checksum",
}


def filling(recipe: Recipe, samples: int, processes: int) -> Recipe:
    """The recipe with a batch that so many samples can fill."""
    batches = processes * recipe.accumulate
    if samples < batches:
        raise ValueError(f"{samples} samples cannot fill the {batches} batches of an update")
    return replace(recipe, batch_size=min(recipe.batch_size, samples // batches))


def recipe_settings(recipe: Recipe, processes: int) -> dict[str, Any]:
    """A run may go on with more or fewer processes, if an update keeps its samples."""
    settings = {name: value for name, value in asdict(recipe).items() if name not in _BATCH}
    return settings | {"samples_per_step": recipe.batch_size * recipe.accumulate * processes}


def resumed_recipe(
    folder: Path, checkpoint: dict[str, Any], about: dict[str, Any], facts: dict[str, Any],
    chosen: dict[str, Any], recipe: Recipe, processes: int,
) -> Recipe:  # fmt: skip
    """The stored run's own recipe, whatever the defaults have become. Any other run is refused.

    All `about` the data and all `facts` must match. Of `recipe`, which a new run would get, those
    settings must match that are `chosen` now, or were when the run began.
    """
    stored = UNNAMED | checkpoint["data"] | checkpoint["settings"]
    named = {*chosen, *checkpoint.get("given", ())}
    batches = recipe.accumulate * processes
    if named & set(_BATCH) or stored["samples_per_step"] % batches:
        named.add("samples_per_step")
    settings = recipe_settings(recipe, processes)
    wanted = {name: about[name] for name in _DATA} | facts
    wanted |= {name: value for name, value in settings.items() if name in named}
    for name, value in wanted.items():
        found, value = plain(stored.get(name)), plain(value)
        is_unknown = name in _DIGESTS and None in (found, value)
        if not (is_unknown or found in (value, chosen.get(name, value))):
            raise ValueError(
                f"{folder} holds a different run, with {_SHOWN_AS.get(name, name)} {found!s:.200} "
                f"and not {value!s:.200}: repeat its settings to go on, choose another folder, or "
                "start a new run from its weights with --init"
            )
    own = {field.name: stored[field.name] for field in fields(Recipe) if field.name not in _BATCH}
    return Recipe(
        **own, batch_size=stored["samples_per_step"] // batches, accumulate=recipe.accumulate
    )
