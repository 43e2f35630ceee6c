"""What one prediction costs, counted from the real network as it runs.

A weight that meets spikes or counts costs an addition for each that arrives. A weight that meets
an analog value costs a multiplication and an addition. A neuron's time step costs one of each,
and a shortcut an addition. Norms, which fold into weights, and comparisons are free.
"""

from collections.abc import Iterable
from contextlib import ExitStack
from typing import Any

import torch
from torch import Tensor, nn

from ..errors import first_line
from ..layers.modes import in_eval_mode
from ..layers.neurons import LIAF
from ..networks.resnet import ResNet2D
from .activity import Activity
from .prices import ADDITION_PICOJOULES, MULTIPLICATION_PICOJOULES, Cost

WORST_FIRING_RATE = 0.3


def count_cost(
    model: nn.Module,
    batches: Iterable[Tensor] | None = None,
    *,
    firing_rate: float = WORST_FIRING_RATE,
    size: tuple[int, int] = (224, 224),
    steps: int = 8,
    addition_pj: float = ADDITION_PICOJOULES,
    multiplication_pj: float = MULTIPLICATION_PICOJOULES,
) -> Cost:
    """The cost of one sample in any module: the mean over `batches`, judged by each layer's input.

    Without `batches`, every layer's spikes come at `firing_rate`, for a sample of `steps` time
    steps on a (width, height) sensor.
    """
    if not 0 <= firing_rate <= 1:
        raise ValueError(f"firing_rate is a share from 0 to 1, not {firing_rate}")
    activity, samples = Activity(model), 0
    batch_sizes: list[int] = []
    try:
        with torch.no_grad(), in_eval_mode(model), activity, ExitStack() as hooks:
            for neuron in activity.neurons if batches is None else ():
                hooks.enter_context(neuron.register_forward_hook(_keep_firing))
            # A neuron's input tells which axis a network of the user's takes for the batch.
            for neuron in () if hasattr(model, "batch_first") else activity.neurons[:1]:
                note = neuron.register_forward_pre_hook(lambda _, x: batch_sizes.append(len(x[0])))
                hooks.enter_context(note)
            for batch in [_any_sample(model, size, steps)] if batches is None else batches:
                model(batch)
                is_time_first = batch_sizes[-1:] == list(batch.shape[1:2])
                samples += batch.shape[is_time_first or not getattr(model, "batch_first", True)]
    except RuntimeError as error:
        if batches is not None:
            raise
        raise ValueError(
            f"the network fails on {steps} time steps of {size[0]}×{size[1]} events: give its "
            f"size, or batches of its input ({first_line(error)})"
        ) from error
    assumed = firing_rate if batches is None else None
    return activity.cost(samples, addition_pj, multiplication_pj, assumed)


def _any_sample(model: Any, size: tuple[int, int], steps: int) -> Tensor:
    """Events, or a grey picture for the networks that take one."""
    like = next(model.parameters(), torch.zeros(()))
    channels = next((m.in_channels for m in model.modules() if hasattr(m, "in_channels")), 2)
    if isinstance(model, ResNet2D) or getattr(model, "config", {}).get("name", "").endswith("_2d"):
        return _noise((1, channels, *size[::-1])).to(like)
    leading = (1, steps) if getattr(model, "batch_first", True) else (steps, 1)
    return (_noise((*leading, channels, *size[::-1])) < 0.5).to(like)


def _keep_firing(neuron: nn.Module, _inputs: Any, output: Any) -> Any:
    """Silence would pass for spikes even after an average, so spiking neurons are made to fire."""
    sent, *states = output if isinstance(output, tuple) else (output,)
    if isinstance(neuron, LIAF) or sent.any():
        return None
    gain = getattr(neuron, "graded_spikes_factor", 1)
    sent = (_noise(sent.shape) < 0.5).to(sent) * gain
    return (sent, *states) if isinstance(output, tuple) else sent


def _noise(shape: Any) -> Tensor:
    return torch.rand(shape, generator=torch.Generator().manual_seed(0))
