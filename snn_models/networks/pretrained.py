"""Starting a network from a standard ResNet's ImageNet weights, or from a file of its own."""

import logging
import os
from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor, nn

from ..errors import first_line
from .checkpoint import NotACheckpointError, checkpoint_file, read_checkpoint
from .resnet import MSResNet, ResNet
from .weight_files import load_weights, read_state_dict

_SPIKING_SPREAD = 0.5
_SPIKING_SHIFT = 0.15


def weights_file(source: str | os.PathLike[str], layers: int) -> Path:
    """The file or run that `source` names. "imagenet" is timm's ResNet, downloaded once."""
    if source != "imagenet":
        return checkpoint_file(source)
    from huggingface_hub import hf_hub_download

    repository, log = f"timm/resnet{layers}.a1_in1k", logging.getLogger("huggingface_hub")
    level = log.level
    try:
        log.setLevel(logging.ERROR)  # it would log every retry
        return Path(hf_hub_download(repository, "model.safetensors"))
    except Exception as error:  # those of the hub, and of whichever HTTP library it uses
        cause = first_line(error.__cause__ or error)
        raise OSError(
            f"cannot download the ImageNet weights ({cause:.200}): fetch https://huggingface.co/"
            f'{repository}/resolve/main/model.safetensors, and give its path in place of "imagenet"'
        ) from error
    finally:
        log.setLevel(level)


def is_standard(weights: dict[str, Tensor]) -> bool:
    """Whether these are the weights of a ResNet for colour pictures."""
    return "conv1.weight" in weights and weights["conv1.weight"].shape[1:] == (3, 7, 7)


def load_imagenet_weights(
    model: ResNet,
    source: str | os.PathLike[str] | dict[str, Tensor],
    layers: int,
    labels: Sequence[int] | None,
) -> None:
    """`source` is "imagenet", a file or weights. Those of a network of ours keep head and decays.

    `labels` gives ImageNet's label for each of the network's classes, whose rows of the linear
    layer are then kept too.
    """
    own = model.state_dict()
    takes_standard = own["conv1.weight"].ndim == 4 and not isinstance(model, MSResNet)
    refusal = ValueError("there are no ImageNet weights for the 3D and the MS networks")
    if source == "imagenet" and not takes_standard:
        raise refusal
    path = Path("the weights") if isinstance(source, dict) else weights_file(source, layers)
    try:
        content = {"weights": dict(source)} if isinstance(source, dict) else read_checkpoint(path)
    except NotACheckpointError:
        content = {"weights": read_state_dict(path)}
    weights = content["weights"]
    if reconstruction := content.get("data", {}).get("reconstruction"):  # they suit no other
        known = {"reconstruction": reconstruction}
        vars(model).update(known, trained_on=known)
    if standard := is_standard(weights):
        if not takes_standard:
            raise refusal
        grey = weights["conv1.weight"].sum(1, keepdim=True)
        # ON minus OFF is a change in brightness, so the filters see it as they saw grey.
        has_polarity = own["conv1.weight"].shape[1] == 2
        weights["conv1.weight"] = torch.cat([-grey, grey], 1) if has_polarity else grey
    for key in ("fc.weight", "fc.bias"):
        rows = len(weights.get(key, ()))
        if labels is not None and (rows == 1000 or isinstance(source, dict)):
            weights[key] = weights[key][list(labels)]
        elif standard or rows != len(own[key]):
            weights[key] = own[key]
    fresh = [key for key in own if ".neuron." in key or key.endswith("num_batches_tracked")]
    load_weights(model, {key: own[key] for key in fresh} | weights, path)


@torch.no_grad()
def fit_norms_to_spikes(model: ResNet) -> None:
    """Shrink currents that were sized for ReLU to where a spike has a gradient, around 0.5."""
    for name, norm in model.named_modules():
        if isinstance(norm, nn.BatchNorm2d):
            factor = _SPIKING_SPREAD / norm.weight.abs().mean()
            norm.weight.mul_(factor)
            norm.bias.mul_(factor).add_(0 if "downsample" in name else _SPIKING_SHIFT)
