"""When the neurons of each layer fire, for one sample."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any

import numpy as np
import torch
from matplotlib.figure import Figure
from torch import Tensor, nn

from tonic_esimagenet import ODG, as_frames
from tonic_esimagenet.plots import NotebookFigure, as_label, figure_style, show_counts

from ....layers.fire import Fire
from ....layers.multi_step import neurons_in
from ....layers.neurons import LIAF
from ...data.opening import spread_rows
from ...process.hardware import Hardware
from ..trial import Network, answering, open_network
from .rows import layer_label

_MOST_LAYERS = 5
_MOST_NEURONS = 80


@figure_style()
def plot_spikes(run: Network, frames: Any, layers: Sequence[str] | None = None) -> Figure:
    """A spike raster of one sample's frames (T, 2, H, W): its events, then some layers' spikes.

    Each panel has up to 80 neurons, the same random ones for any sample, and the firing rate of
    the whole layer.

    Args:
        layers: names as in `evaluate`'s firing rates. By default, five from first to last.
    """
    model, known = open_network(run)
    if isinstance(frames, np.ndarray) and frames.dtype.names:
        frames = as_frames(frames, ODG(**known["odg"] or {}))
    frames = torch.as_tensor(frames).detach()
    panels = [("input", frames.cpu().flatten(1) != 0), *_record(model, frames, layers).items()]
    figure = NotebookFigure(3.5 if len(frames) <= 16 else 7, 0.45 + 0.95 * len(panels))
    column = figure.subplots(len(panels), sharex=True)
    for axes, (name, spikes) in zip(column, panels, strict=True):
        time_steps, neurons = spikes.shape
        shown = np.random.default_rng(0).choice(neurons, min(neurons, _MOST_NEURONS), replace=False)
        times, rows = spikes[:, np.sort(shown)].numpy().nonzero()
        thickness = min(45 / len(shown), 3)
        colour = "C1" if axes is column[0] else "C0"
        axes.hlines(rows, times + 0.6, times + 1.4, colour, linewidth=thickness)
        axes.set(xlim=(0.5, time_steps + 0.5), ylim=(len(shown), -1), yticks=[])
        some = f"{len(shown)} of\n" if len(shown) < neurons else ""
        axes.set_ylabel(f"{some}{neurons:,}", fontsize=7)
        axes.set_title(as_label(layer_label(name)), loc="left", pad=2)
        axes.set_title(f"{spikes.float().mean():.1%} fire", loc="right", pad=2)
    axes.set_xlabel("time step")
    show_counts(axes.xaxis)
    figure.supylabel("neurons", fontsize=8)
    return figure


def _record(model: nn.Module, frames: Tensor, names: Sequence[str] | None) -> dict[str, Tensor]:
    """Each of these layers' spikes, (T, neurons), in the order in which the layers run."""
    layers = _spiking_layers(model)
    if not layers:
        raise ValueError("the network has no spiking neurons")
    if names is None:
        names = [list(layers)[row] for row in spread_rows(len(layers), _MOST_LAYERS)]
    if not names or not set(names) <= set(layers):
        raise ValueError(f"layers are some of {', '.join(layers)}, not {names!r}")
    calls: dict[str, list[Tensor]] = defaultdict(list)

    def keep(name: str, layer: nn.Module, _inputs: Any, output: Any) -> None:
        output = output[0] if isinstance(output, tuple) else output
        neuron = getattr(layer, "neuron", layer)
        # Above its threshold, a LIAF neuron's analog output is its membrane.
        spikes = output > neuron.threshold if isinstance(neuron, LIAF) else output != 0
        has_time = isinstance(layer, Fire) or getattr(layer, "step_mode", "s") == "m"
        calls[name].append(spikes.reshape(len(frames) if has_time else 1, -1).cpu())

    device = next(model.parameters(), frames).device
    with answering(model, Hardware(device)) as network, ExitStack() as hooks:
        network.inspect(batch := frames[None].to(device))
        for name in names:
            hooks.enter_context(layers[name].register_forward_hook(partial(keep, name)))
        network(batch)
    if not calls:
        raise ValueError(f"the network does not run {', '.join(names)}")
    return {name: _joined(parts, len(frames)) for name, parts in calls.items()}


def _joined(calls: list[Tensor], time_steps: int) -> Tensor:
    """A layer that is used several times in a time step counts as that many times the neurons."""
    if len(calls[0]) == time_steps:
        return torch.cat(calls, 1)
    rows = time_steps if len(calls) % time_steps == 0 else len(calls)
    return torch.cat(calls, 1).reshape(rows, -1)


def _spiking_layers(model: nn.Module) -> dict[str, nn.Module]:
    """Each neuron, or the `Fire` that runs it."""
    runs_in = {layer.neuron: layer for layer in model.modules() if isinstance(layer, Fire)}
    layers = {runs_in.get(neuron, neuron) for neuron in neurons_in(model)}
    return {name: layer for name, layer in model.named_modules() if layer in layers}
