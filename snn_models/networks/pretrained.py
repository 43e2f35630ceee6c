"""Starting a network from a standard ResNet's ImageNet weights."""

import os
from collections.abc import Sequence
from pathlib import Path

import torch
from torch import nn

from .resnet import ResNet, ResNet3D
from .weight_files import load_weights, read_state_dict

_SPIKING_SPREAD = 0.5
_SPIKING_SHIFT = 0.15


def load_imagenet_weights(
    model: ResNet, source: str | os.PathLike[str], layers: int, labels: Sequence[int] | None
) -> None:
    """`source` is "imagenet" or a file.

    `labels` gives ImageNet's label for each of the network's classes, whose rows of the linear
    layer are then kept too.
    """
    if isinstance(model, ResNet3D):
        raise ValueError("there are no ImageNet weights for the 3D networks")
    if source == "imagenet":
        from huggingface_hub import hf_hub_download

        source = hf_hub_download(f"timm/resnet{layers}.a1_in1k", "model.safetensors")
    path = Path(source).expanduser()
    weights, own = read_state_dict(path), model.state_dict()
    if "conv1.weight" in weights and weights["conv1.weight"].shape[1:] == (3, 7, 7):
        grey = weights["conv1.weight"].sum(1, keepdim=True)
        # ON minus OFF is a change in brightness, so the filters see it as they saw grey.
        weights["conv1.weight"] = (
            torch.cat([-grey, grey], 1) if model.conv1.in_channels == 2 else grey
        )
    for key in ("fc.weight", "fc.bias"):
        has_classes = labels is not None and len(weights.get(key, ())) == 1000
        weights[key] = weights[key][list(labels or ())] if has_classes else own[key]
    fresh = [key for key in own if ".neuron." in key or key.endswith("num_batches_tracked")]
    load_weights(model, weights | {key: own[key] for key in fresh}, path)


@torch.no_grad()
def fit_norms_to_spikes(model: ResNet) -> None:
    """Shrink currents that were sized for ReLU to where a spike has a gradient, around 0.5."""
    for name, norm in model.named_modules():
        if isinstance(norm, nn.BatchNorm2d):
            factor = _SPIKING_SPREAD / norm.weight.abs().mean()
            norm.weight.mul_(factor)
            norm.bias.mul_(factor).add_(0 if "downsample" in name else _SPIKING_SHIFT)
