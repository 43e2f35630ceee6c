"""The data of a run, refused where a network could learn or report something wrong from it."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tonic_esimagenet import ODG, ODGDataset, check_event_counts, class_names

from .inputs import Inputs
from .opening import Data, describe, open_data, unwrap
from .survey import survey

_MOST_CLASSES = 1_000_000


@dataclass(frozen=True)
class Splits:
    training: Inputs
    validation: Inputs | None
    about: dict[str, Any]  # what a network that learns from them expects of other data
    shape: tuple[int, ...]  # of a sample's frames
    counts: list[int]  # training samples of each class; none without labels
    digests: dict[str, Any]
    left_out: list[Any]
    empty: tuple[int, int]  # samples without events, and samples looked at
    flaw: str | None  # why no new run should start on them

    def with_classes(self, class_ids: list[str]) -> "Splits":
        classes = {"class_ids": class_ids, "classes": class_names(class_ids)}
        return replace(self, about=self.about | classes)


def open_training_data(
    data: Data, odg: Mapping[str, Any], usual_odg: Mapping[str, Any], classes: Any,
    holdout: float | None, reconstruction: str | None, may_lack_labels: bool,
) -> Splits:  # fmt: skip
    """`usual_odg` fills in what `odg` leaves open for pictures."""
    is_folder = isinstance(data, str | os.PathLike)
    if not is_folder and (odg or classes is not None):
        raise ValueError("odg and classes are for a folder: give them to your datasets instead")
    if reconstruction not in (None, "edge-integral", "least-squares"):
        raise ValueError(
            f'reconstruction is "edge-integral" or "least-squares": {reconstruction!r}'
        )
    datasets = open_data(data, odg, classes, allow_unlabelled=may_lack_labels)
    name = str(data) if is_folder else "the data"
    if "train" not in datasets:
        raise ValueError(f"{name} has no training split")
    if is_folder and usual_odg and isinstance(datasets["train"], ODGDataset):
        converter = ODG(**{**usual_odg, **odg}, output="frames")
        datasets = {split: ODGDataset(old.data, converter) for split, old in datasets.items()}

    inputs = {s: Inputs(d, np.arange(len(d)), reconstruction) for s, d in datasets.items()}
    training, validation = inputs["train"], inputs.get("val")
    learnt = survey(training, is_folder)
    if training.odg:
        check_event_counts(learnt.event_counts, name)
    tested = survey(validation, is_folder) if validation and not holdout else None
    about = _description(training, validation if tested else None)
    named, counts, flaw = bool(about["class_ids"]), [], None
    if not (may_lack_labels and (learnt.labels == -1).all()):
        _check_range(learnt.labels, about["class_ids"], "training")
        numbers = [str(label) for label in range(learnt.labels.max() + 1)]
        about |= {key: about[key] or numbers for key in ("class_ids", "classes")}
        counts = np.bincount(learnt.labels, minlength=len(about["class_ids"])).tolist()
        if tested:
            _check_range(tested.labels, about["class_ids"] if named else None, "validation")
        needs_all = hasattr(datasets["train"], "odg")  # a Subset may well keep a few classes
        flaw = _flaw(name, about["class_ids"], counts, tested and tested.labels, needs_all)
    if holdout:
        training, validation = training.split_off(holdout)
        tested = learnt
        if counts:
            counts = np.bincount(learnt.labels[training.rows], minlength=len(counts)).tolist()

    about |= {"subset": classes is not None, "reconstruction": reconstruction}
    about["numbered"] = bool(counts) and not named
    about["input_shape"] = tuple(training[0][0].shape)
    digests = {
        "training_data": learnt.summary,
        "training_content": learnt.content,
        "validation_data": tested and tested.summary,
        "validation_content": tested and tested.content,
    }
    sources = (getattr(unwrap(dataset)[0], "data", None) for dataset in datasets.values())
    left_out = [item for source in sources for item in getattr(source, "left_out", ())]
    empty = learnt.event_counts.count(0), len(learnt.event_counts)
    shape = training.read(0)[0].shape
    return Splits(training, validation, about, shape, counts, digests, left_out, empty, flaw)


def _description(training: Inputs, validation: Inputs | None) -> dict[str, Any]:
    about = describe(training.dataset)
    other = describe(validation.dataset) if validation else about
    for key, what in (("odg", "ODG settings"), ("class_ids", "classes")):
        if about[key] and other[key] and about[key] != other[key]:
            raise ValueError(
                f"the training and validation data differ in their {what}: "
                f"{about[key]!s:.200} and {other[key]!s:.200}"
            )
    return about


def _check_range(labels: np.ndarray, class_ids: list[str] | None, split: str) -> None:
    end = len(class_ids) if class_ids else _MOST_CLASSES
    if len(wrong := labels[(labels < 0) | (labels >= end)]):
        raise ValueError(f"the {split} data has the label {wrong[0]}, outside 0 to {end - 1:,}")


def _flaw(
    name: str, class_ids: list[str], counts: list[int], tested: Any, needs_all: bool
) -> str | None:
    learnt = {label for label, count in enumerate(counts) if count}
    if tested is not None and (unknown := set(np.unique(tested).tolist()) - learnt):
        label = min(unknown)
        return (
            f"{name} has the validation class {(class_ids[label:] or [label])[0]!r}, of which "
            "there is no training sample: is it misspelt? Add some, or choose with --classes"
        )
    if len(learnt) < 2:
        return (
            f"{name} has the one class {class_ids[min(learnt)]!r}, and a classifier needs two or "
            "more, as in cat/001.jpg and dog/001.jpg"
        )
    if needs_all and 0 in counts:
        return (
            f"{name} has no training sample of the class {class_ids[counts.index(0)]!r}: "
            "add some, remove it, or choose the others with --classes"
        )
    return None
