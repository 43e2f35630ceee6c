"""Starting a network from a standard ResNet's ImageNet weights."""

import os
from pathlib import Path

import torch

from .resnet import ResNet
from .weight_files import load_weights, read_state_dict


def load_imagenet_weights(model: ResNet, source: str | os.PathLike[str], layers: int) -> None:
    """`source` is "imagenet" or a file. The linear layer is kept if the classes number the same."""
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
    fresh = [key for key in own if ".neuron." in key or key.endswith("num_batches_tracked")]
    if "fc.bias" not in weights or weights["fc.bias"].shape != own["fc.bias"].shape:
        fresh += ["fc.weight", "fc.bias"]
    load_weights(model, weights | {key: own[key] for key in fresh}, path)
