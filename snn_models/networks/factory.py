"""Building a network by name."""

import os
from typing import Any

from ..layers.neurons import LIAF, LIF
from .names import DEPTHS, MODELS, model_kind
from .pretrained import load_imagenet_weights
from .resnet import ResNet, ResNet2D, ResNet3D, SpikingResNet

NEURONS = {"lif": LIF, "liaf": LIAF}


def create_model(
    name: str,
    num_classes: int = 1000,
    *,
    pretrained: str | os.PathLike[str] | None = None,
    batch_first: bool = True,
    **neuron: Any,
) -> ResNet:
    """One of the paper's eight networks.

    Args:
        name: one of `MODEL_NAMES`.
        pretrained: "imagenet", or a file of standard ResNet weights. Not for the 3D networks.
        batch_first: if False, a spiking network takes (T, B, 2, H, W).
        neuron: a spiking network's arguments for `LIF` or `LIAF`, such as `spike_grad`.
    """
    if num_classes < 1:
        raise ValueError(f"num_classes must be positive, not {num_classes}")
    kind, layers = model_kind(name), MODELS[name][1]
    model: ResNet
    if kind in NEURONS:
        model = SpikingResNet(
            lambda: NEURONS[kind](**neuron), DEPTHS[layers], num_classes, batch_first
        )
    elif neuron or not batch_first:
        raise ValueError(f"{name} is not spiking: it takes no {', '.join(neuron) or 'batch_first'}")
    else:
        model = (ResNet2D if kind == "2d" else ResNet3D)(DEPTHS[layers], num_classes)
    if pretrained:
        load_imagenet_weights(
            model, pretrained, layers, range(1000) if num_classes == 1000 else None
        )
    model.config = {"name": name, "num_classes": num_classes, "batch_first": batch_first, **neuron}
    return model
