"""What one prediction costs, counted from the real network as it runs.

A weight that meets a spike or an event costs an addition, and only where one arrives. A weight
that meets an analog value costs a multiplication and an addition. A neuron's step costs one of
each, and a shortcut an addition. Norms, which fold into weights, and comparisons are free.
"""

from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from ..layers.fire import Activation, Fire
from ..layers.neurons import LIF
from ..networks.resnet import ResNet, SpikingResNet

ADDITION_PICOJOULES = 1.273
MULTIPLICATION_PICOJOULES = 3.483
WORST_FIRING_RATE = 0.3


@dataclass
class LayerCost:
    name: str
    parameters: int = 0
    additions: float = 0
    multiplications: float = 0
    input_rate: float | None = None  # the share of inputs that are spikes, where they can be

    @property
    def energy(self) -> float:
        """In joules."""
        picojoules = (
            self.additions * ADDITION_PICOJOULES + self.multiplications * MULTIPLICATION_PICOJOULES
        )
        return picojoules * 1e-12

    def summary(self) -> dict[str, Any]:
        counts = {
            "additions": round(self.additions),
            "multiplications": round(self.multiplications),
        }
        return asdict(self) | counts | {"energy": self.energy}


@dataclass(frozen=True)
class Cost:
    layers: list[LayerCost]

    @property
    def total(self) -> LayerCost:
        fields = ("parameters", "additions", "multiplications")
        return LayerCost(
            "total", *(sum(getattr(layer, f) for layer in self.layers) for f in fields)
        )

    def summary(self) -> dict[str, Any]:
        """The total's figures, and each layer's under "layers", as JSON values."""
        total = {
            key: value
            for key, value in self.total.summary().items()
            if key not in ("name", "input_rate")
        }
        return total | {"layers": [layer.summary() for layer in self.layers]}


def count_cost(
    model: ResNet,
    batches: Iterable[Tensor] | None = None,
    *,
    firing_rate: float = WORST_FIRING_RATE,
    size: tuple[int, int] = (224, 224),
    steps: int = 8,
) -> Cost:
    """The cost of one sample: the mean over `batches`, at the firing rates that they bring about.

    Without `batches`, every layer's spikes come at `firing_rate`, for a sample of `steps` steps
    on a (width, height) sensor.
    """
    if not 0 <= firing_rate <= 1:
        raise ValueError(f"firing_rate is a share from 0 to 1, not {firing_rate}")
    counter = _Counter(model, firing_rate if batches is None else None)
    if batches is None:
        leading = (1,) if model.conv1.in_channels == 1 else (1, steps)
        leading = leading if getattr(model, "batch_first", True) else leading[::-1]
        batches = [model.fc.weight.new_zeros(*leading, model.conv1.in_channels, *size[::-1])]
    modes = {module: module.training for module in model.modules()}
    try:
        with torch.no_grad(), ExitStack() as hooks:
            for name, module in model.eval().named_modules():
                if isinstance(module, nn.Conv2d | nn.Conv3d | nn.Linear | Activation):
                    hooks.enter_context(module.register_forward_hook(partial(counter.count, name)))
            samples = sum(len(model(batch)) for batch in batches)
    finally:
        for module, was_training in modes.items():
            module.training = was_training
    if not samples:
        raise ValueError("there are no samples in the batches")
    return counter.per_sample(samples)


class _Counter:
    def __init__(self, model: ResNet, assumed_rate: float | None) -> None:
        self.assumed_rate = assumed_rate
        self.takes_events = isinstance(model, SpikingResNet) and model.conv1.in_channels == 2
        self.sends_spikes = any(isinstance(module, LIF) for module in model.modules())
        self.layers: dict[str, LayerCost] = {}
        self.dense: dict[str, float] = {}  # additions if every input were a spike
        for name, module in model.named_modules():
            count = sum(
                p.numel() for p in module.parameters(recurse=isinstance(module, Activation))
            )
            if isinstance(module, Activation) or (count and not name.endswith(".neuron")):
                self.layers[name] = LayerCost(name, count)

    def count(self, name: str, module: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        layer, values = self.layers[name], inputs[0]
        if isinstance(module, Activation):
            has_shortcut = len(inputs) > 2 and inputs[2] is not None
            layer.additions += values.numel() * (isinstance(module, Fire) + has_shortcut)
            layer.multiplications += values.numel() * isinstance(module, Fire)
            return
        products = output.numel() * module.weight[0].numel()
        if self.takes_events if name == "conv1" else self.sends_spikes and name != "fc":
            measured = int(values.count_nonzero()) / values.numel()
            layer.additions += products * (
                measured if self.assumed_rate is None else self.assumed_rate
            )
            self.dense[name] = self.dense.get(name, 0) + products
        else:
            layer.additions += products
            layer.multiplications += products

    def per_sample(self, samples: int) -> Cost:
        for name, layer in self.layers.items():
            layer.input_rate = layer.additions / self.dense[name] if name in self.dense else None
            layer.additions /= samples
            layer.multiplications /= samples
        return Cost(list(self.layers.values()))
