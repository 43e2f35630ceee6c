"""A run's teacher: its classes, the weights that it lends, and its opinion of held-out pictures."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from tonic_esimagenet import imagenet_ids

from ...networks.names import DEPTHS
from ...networks.pretrained import is_standard, weights_file
from ..data.inputs import Inputs, loader
from ..data.splits import Splits
from ..process.hardware import Hardware
from .origin import Origin, Source, file_digest, imagenet_labels, source_name
from .signatures import weights_digest
from .teacher import Teacher

_TAKE_STANDARD_WEIGHTS = ("lif", "liaf", "sew", "2d")


@dataclass(frozen=True)
class Teaching:
    teacher: Teacher
    source: Source | nn.Module
    class_ids: list[str]
    labels: list[int] | None  # the teacher's label for each class, if it knows the classes

    def facts(self) -> dict[str, Any]:
        digest: str | None
        if isinstance(self.source, nn.Module):
            name, digest = type(self.source).__name__, weights_digest(self.source)
        else:
            name = source_name(self.source)
            digest = (
                None if self.source == "imagenet" else file_digest(weights_file(self.source, 0))
            )
        return {"teacher": name, "teacher_weights": digest}

    def lent_weights(self, kind: str | None, layers: int | None) -> Origin:
        """The teacher's own weights to start a student from, if they fit it."""
        weights = {key: value.cpu() for key, value in self.teacher.network.state_dict().items()}
        blocks = [key for key in weights if key.startswith("layer") and "conv1.weight" in key]
        fits = (
            kind in _TAKE_STANDARD_WEIGHTS
            and is_standard(weights)
            and len(blocks) == sum(DEPTHS[layers or 0])
            and ("layer1.0.conv3.weight" in weights) == (layers == 50)
        )
        return (
            Origin("the teacher", is_imagenet=True, lent=(weights, self.labels))
            if fits
            else Origin()
        )

    def lesson(
        self, colours: Tensor, maps: Sequence[Tensor], logits: Tensor, logit_weight: float
    ) -> tuple[Tensor, Tensor]:
        """A student's loss, and the teacher's logits. Where classes differ, only the maps count."""
        lesson = self.teacher(colours)
        if not (self.labels or (maps and lesson.maps)):
            raise ValueError("the teacher has other classes than the data, and no maps to teach")
        with torch.autocast(colours.device.type, enabled=False):
            logits = logits if self.labels else lesson.logits
            return lesson.loss(maps, logits, logit_weight), lesson.logits

    def verdicts(self, inputs: Inputs, hardware: Hardware, batch_size: int, workers: int) -> Inputs:
        """The inputs, labelled with the teacher's likeliest class for each whole picture."""
        rows, labels = range(len(inputs)), torch.zeros(len(inputs), device=hardware.device)
        batches = [rows[start : start + batch_size] for start in rows[::batch_size]]
        batches = batches[hardware.rank :: hardware.processes]
        colours = loader(replace(inputs, with_colours=True), batches, hardware.device, workers)
        for own, batch in zip(batches, colours, strict=True):
            labels[own.start : own.stop] = self.teacher(*batch.extras).logits.argmax(1)
        return replace(inputs, labels=hardware.total(labels).cpu().numpy().astype(np.int64))


def open_teaching(
    source: Source | nn.Module, layers: int | None, splits: Splits, hardware: Hardware
) -> Teaching:
    if not splits.training.has_pictures:
        raise ValueError(
            "a teacher needs the pictures: train on a folder of them, or on an ODGDataset with no "
            "transform but an image_transform"
        )
    teacher = Teacher(source, layers or 18)
    count, class_ids = teacher.num_classes, splits.about["class_ids"]
    if not splits.counts:
        class_ids = list(imagenet_ids()) if count == 1000 else [str(n) for n in range(count)]
    labels = imagenet_labels(class_ids) if count == 1000 else None
    if labels is None and count == len(class_ids) and source != "imagenet":
        labels = list(range(count))
    if labels is not None:
        teacher.labels = torch.tensor(labels)
    return Teaching(teacher.to(hardware.device), source, class_ids, labels)
