"""Building a network by name."""

import os
from functools import partial
from typing import Any

from torch import nn

from ..layers.neurons import LIAF, LIF
from .blocks import BlockMaker, NeuronMaker
from .names import DEPTHS, MODELS, model_kind
from .pretrained import load_imagenet_weights
from .resnet import MSResNet, ResNet, ResNet2D, ResNet3D, SEWResNet, SpikingResNet

_SPIKING: dict[str, tuple[type[SpikingResNet], Any]] = {
    "lif": (SpikingResNet, LIF),
    "liaf": (SpikingResNet, LIAF),
    "sew": (SEWResNet, partial(LIF, beta=1, threshold=1, spike_grad="atan", learn_beta=False)),
    "ms": (MSResNet, partial(LIF, beta=0.25, learn_beta=False)),
}


def create_model(
    name: str,
    num_classes: int = 1000,
    *,
    pretrained: str | os.PathLike[str] | None = None,
    batch_first: bool = True,
    neuron: NeuronMaker | None = None,
    block: BlockMaker | None = None,
    **options: Any,
) -> ResNet:
    """One of the paper's networks, or of today's usual baselines.

    Args:
        name: one of `MODEL_NAMES`.
        pretrained: "imagenet", or a file of standard ResNet weights or of this network's own.
        batch_first: if False, a spiking network takes (T, B, 2, H, W).
        neuron: a function that makes a new neuron, of any kind, for each layer.
        block: `block(inputs, outputs, stride, neuron)` makes a module for (B, T, C, H, W).
        options: arguments for the neurons, such as `spike_grad="atan"`.
    """
    if num_classes < 1:
        raise ValueError(f"num_classes must be positive, not {num_classes}")
    kind, layers = model_kind(name), MODELS[name][1]
    own = {key: maker for key, maker in (("neuron", neuron), ("block", block)) if maker is not None}
    for key, maker in own.items():
        if isinstance(maker, nn.Module) or not callable(maker):
            raise TypeError(f"{key} is a class or a function that makes one, not {maker!r}")
    model: ResNet
    if kind in _SPIKING:
        network, usual_neuron = _SPIKING[kind]
        make_neuron = partial(neuron or usual_neuron, **options)
        model = network(make_neuron, DEPTHS[layers], num_classes, batch_first, block)
    elif own or options or not batch_first:
        given = ", ".join(own | options) or "batch_first"
        raise ValueError(f"{name} is not spiking: it takes no {given}")
    elif kind == "2d":
        model = ResNet2D(DEPTHS[layers], num_classes, bottleneck=layers == 50)
    else:
        model = ResNet3D(DEPTHS[layers], num_classes)
    arguments = {"name": name, "num_classes": num_classes, "batch_first": batch_first}
    model.config = arguments | own | options
    if pretrained:
        load_imagenet_weights(
            model, pretrained, layers, range(1000) if num_classes == 1000 else None
        )
    return model
