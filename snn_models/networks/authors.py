"""The authors' published checkpoints, and the departures from the paper that they depend on."""

import os
import re
from functools import partial
from pathlib import Path

import torch
from torch import Tensor, nn

from ..functional.normalization import normalise
from ..layers.convolutions import StepConv
from ..layers.fire import dynamics_of
from ..layers.multi_step import MultiStep
from ..layers.neurons import LIAF, LIF
from .blocks import Block, NeuronMaker
from .names import DEPTHS
from .resnet import SpikingResNet
from .weight_files import load_weights, read_state_dict

NEURONS = {"lif": LIF, "liaf": LIAF}
_PUBLISHED = {
    "lifresnet18_acc43": "lif",
    "liafresnet18_acc52": "liaf",
    "liafresnet34_acc51": "liaf",
    "resnet18_2d_gray_acc40": "liaf",
}
_RENAMED = {
    r"^conv1\.kernel": "conv1",
    r"^conv1\.NormLayer": "bn1",
    r"^conv1\.decay": "act1.neuron.beta_logit",
    r"\.decay": ".act1.neuron.beta_logit",
    r"\.cv(\d)": r".conv\1",
    r"\.shortcut\.": ".downsample.0.",
    r"\.shortcut_norm": ".downsample.1",
}


class _CarryingLIAF(LIAF):
    """Their ResNet-18's LeakyReLU works in place, so its output becomes the membrane."""

    def forward(self, input_: Tensor, mem: Tensor | None = None) -> tuple[Tensor, Tensor]:
        output, _ = super().forward(input_, mem)
        return output, output


class _AuthorsBlock(Block):
    """One decay for both neurons, a norm on every shortcut, and the output function on the sum."""

    def __init__(self, inputs: int, outputs: int, stride: int, neuron: NeuronMaker) -> None:
        super().__init__(inputs, outputs, stride, neuron, partial(StepConv, bias=True))
        del self.act2
        if isinstance(self.downsample, nn.Identity):
            self.downsample = MultiStep(nn.Identity(), nn.BatchNorm2d(outputs))

    def forward(self, steps: Tensor) -> Tensor:
        inner = self.act1(self.conv1(steps), self.bn1)
        total = normalise(self.bn2, self.conv2(inner)) + self.downsample(steps)
        return self.act1(dynamics_of(self.act1.neuron, total.device).send(total))


class AuthorsResNet(SpikingResNet):
    """Takes our frames (B, T, 2, H, W), or, with one channel, an Edge-Integral (B, 1, H, W)."""

    usual_block = _AuthorsBlock

    def __init__(self, neuron: str, layers: int, num_classes: int, channels: int) -> None:
        kind = _CarryingLIAF if (neuron, layers) == ("liaf", 18) else NEURONS[neuron]
        stem = StepConv(channels, 64, 7, 2, bias=True)
        super().__init__(kind, DEPTHS[layers], num_classes, stem=stem)
        name = f"{neuron}_resnet{layers}" if channels == 2 else f"resnet{layers}_2d"
        self.config = {"name": name, "num_classes": num_classes}

    def _as_steps(self, frames: Tensor) -> Tensor:
        if self.conv1.in_channels == 1:
            self._check(frames, "B")
            frames = frames[:, None]
        return super()._as_steps(frames)


def load_authors_checkpoint(
    path: str | os.PathLike[str], neuron: str | None = None
) -> AuthorsResNet:
    """The network in one of the authors' files, in eval mode and in the file's precision.

    A file cannot tell LIF from LIAF, so any but the four published names needs `neuron`.
    """
    path = Path(path).expanduser()
    theirs = read_state_dict(path)
    stem, bias = theirs.get("conv1.kernel.weight"), theirs.get("fc.bias")
    if (
        stem is None
        or bias is None
        or stem.shape[1:] not in ((1, 7, 7), (2, 7, 7))
        or bias.ndim != 1
    ):
        raise ValueError(f"{path}: not one of the authors' spiking ResNets")
    neuron = neuron.lower() if neuron else _PUBLISHED.get(path.name.split(".")[0].lower())
    if neuron not in NEURONS:
        raise ValueError(
            f'{path}: the file does not say which neuron it has: pass neuron="lif" or neuron="liaf"'
        )
    layers = 34 if "layer1.2.decay" in theirs else 18
    model = AuthorsResNet(neuron, layers, len(bias), stem.shape[1])
    model.to(torch.promote_types(stem.dtype, torch.float32))
    weights = {key: value for key, value in model.state_dict().items() if ".neuron." in key}
    weights = {key: value for key, value in weights.items() if not key.endswith("beta_logit")}
    for key, value in theirs.items():
        for old, new in _RENAMED.items():
            key = re.sub(old, new, key)
        weights[key] = value.squeeze() if key.endswith("beta_logit") else value
    weights["conv1.weight"] = stem.flip(1)  # their channel 0 is ON
    load_weights(model, weights, path)
    return model.eval()
