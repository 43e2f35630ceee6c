"""How often a network's neurons fire."""

from collections import Counter
from collections.abc import Iterable
from contextlib import ExitStack
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from ..layers.neurons import Neuron


@torch.no_grad()
def firing_rates(model: nn.Module, batches: Iterable[Tensor]) -> dict[str, float]:
    """For each layer of neurons, the share that is above threshold in a step."""
    fired: Counter[str] = Counter()
    seen: Counter[str] = Counter()

    def count(name: str, neuron: Neuron, _inputs: Any, output: tuple[Tensor, Tensor]) -> None:
        fired[name] += int((output[1] > neuron.threshold).count_nonzero())
        seen[name] += output[1].numel()

    neurons = {name: m for name, m in model.named_modules() if isinstance(m, Neuron)}
    with ExitStack() as hooks:
        for name, neuron in neurons.items():
            layer = name.removesuffix(".neuron")
            hooks.enter_context(neuron.register_forward_hook(partial(count, layer)))
        for batch in batches if neurons else ():
            model(batch)
    return {name: fired[name] / seen[name] for name in seen}
