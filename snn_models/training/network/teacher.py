"""Learning without labels, from a network that sees in colour what the student sees as events."""

import copy
import os
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from ...networks.pretrained import weights_file
from ...networks.resnet import ResNet, ResNet2D
from ...networks.weight_files import load_weights, read_state_dict

_STAGES = ("layer1", "layer2", "layer3", "layer4")
_TAUGHT = slice(1, None)  # the first stage still shows colour, which events lack
_TEMPERATURE = 2
_IMAGENET_MEAN, _IMAGENET_SPREAD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


class Lesson(NamedTuple):
    """What the teacher makes of a batch."""

    maps: list[Tensor]  # (B, C, H, W) for stages 2 to 4, if it has such stages
    logits: Tensor  # (B, classes)

    def loss(self, maps: Sequence[Tensor], logits: Tensor, logit_weight: float = 1.0) -> Tensor:
        """How far off a student is. Maps count only where both have as many channels.

        Args:
            maps: its four stages', each (B, T, C, H, W), or none.
            logits: (T, B, classes) or (B, classes).
        """
        logits = logits.float().mean(0) if logits.ndim == 3 else logits.float()
        if logits.shape != self.logits.shape:
            raise ValueError(
                f"the teacher gives logits {tuple(self.logits.shape)}, but the student "
                f"{tuple(logits.shape)}: they need the same classes"
            )
        learnt, taught = ((x / _TEMPERATURE).log_softmax(1) for x in (logits, self.logits.float()))
        divergence = functional.kl_div(learnt, taught, reduction="batchmean", log_target=True)
        loss = logit_weight * _TEMPERATURE**2 * divergence  # softening shrinks the gradient as much
        for student, teacher in zip(maps[_TAUGHT], self.maps, strict=False):
            if student.shape[2] == teacher.shape[1]:
                loss = loss + _map_error(student.mean(1, dtype=torch.float32), teacher.float())
        return loss


def _map_error(student: Tensor, teacher: Tensor) -> Tensor:
    if student.shape != teacher.shape:  # a stem without padding may lose a row and a column
        teacher = functional.interpolate(teacher, student.shape[2:], mode="bilinear")
    return functional.mse_loss(student, teacher) / teacher.var(correction=0).clamp_min(1e-6)


class Teacher(nn.Module):
    """A frozen classifier of colour pictures, which stays in evaluation mode.

    Args:
        source: "imagenet", a file of a standard ResNet's weights, or any module from pictures
            (B, 3, H, W), normalised as for ImageNet, to logits. A module is copied, and its
            `layer2` to `layer4`, if it has them, give the maps.
        layers: which ResNet "imagenet" is: 18, 34 or 50.
        labels: the teacher's label for each of the student's classes. By default, all of its own.
    """

    mean: Tensor
    spread: Tensor
    labels: Tensor | None

    def __init__(
        self, source: str | os.PathLike[str] | nn.Module, layers: int = 18,
        labels: Sequence[int] | None = None,
    ) -> None:  # fmt: skip
        super().__init__()
        if isinstance(source, nn.Module):
            self.network = copy.deepcopy(source).cpu()
        else:
            with torch.random.fork_rng(devices=[]):  # its first weights are thrown away
                self.network = _read_resnet(weights_file(source, layers))
        self.requires_grad_(False).eval()
        for name, values in (("mean", _IMAGENET_MEAN), ("spread", _IMAGENET_SPREAD)):
            self.register_buffer(name, 255 * torch.tensor(values).view(3, 1, 1))
        self.register_buffer("labels", None)
        self.num_classes = self._own_classes()
        if labels is not None:
            if not all(0 <= label < self.num_classes for label in labels):
                raise ValueError(f"the teacher knows only {self.num_classes:,} classes")
            self.labels, self.num_classes = torch.tensor(list(labels)), len(labels)

    def train(self, mode: bool = True) -> "Teacher":
        return super().train(False)

    @torch.no_grad()
    def forward(self, colours: Tensor) -> Lesson:
        """`colours` is uint8 (B, 3, H, W), as `ODG.colours` gives each."""
        pictures = (colours - self.mean) / self.spread
        if isinstance(self.network, ResNet):
            stages = self.network.stages(pictures)
            maps, logits = [stage[:, 0] for stage in stages], self.network.classify(stages[-1])[0]
        else:
            maps, logits = _watched(self.network, pictures)
        return Lesson(maps[_TAUGHT], logits if self.labels is None else logits[:, self.labels])

    def _own_classes(self) -> int:
        """A ResNet's linear layer says, and any other network is asked with one picture."""
        if isinstance(head := getattr(self.network, "fc", None), nn.Linear):
            return head.out_features
        return self(torch.zeros(1, 3, 224, 224, dtype=torch.uint8)).logits.shape[1]


def _watched(network: nn.Module, pictures: Tensor) -> tuple[list[Tensor], Tensor]:
    seen: dict[str, Tensor] = {}

    def keep(name: str, _module: nn.Module, _inputs: Any, output: Tensor) -> None:
        seen[name] = output.clone()  # what follows may change it in place

    stages = {name: getattr(network, name, None) for name in _STAGES}
    hooks = [
        stage.register_forward_hook(partial(keep, name))
        for name, stage in stages.items()
        if isinstance(stage, nn.Module)
    ]
    try:
        output = network(pictures)
    finally:
        for hook in hooks:
            hook.remove()
    has_maps = all(name in seen and seen[name].ndim == 4 for name in _STAGES)
    return [seen[name] for name in _STAGES if has_maps], getattr(output, "logits", output)


def _read_resnet(path: Path) -> ResNet2D:
    weights = read_state_dict(path)
    depths = [len({k.split(".")[1] for k in weights if k.startswith(f"{s}.")}) for s in _STAGES]
    if not (all(depths) and "fc.weight" in weights):
        raise ValueError(
            f"{path}: a teacher's file holds a standard ResNet, with torchvision's keys. "
            "Give any other network to train() as a module"
        )
    is_bottleneck = "layer1.0.conv3.weight" in weights
    network = ResNet2D(depths, len(weights["fc.weight"]), channels=3, bottleneck=is_bottleneck)
    counters = {k: v for k, v in network.state_dict().items() if k.endswith("num_batches_tracked")}
    load_weights(network, counters | weights, path)
    return network
