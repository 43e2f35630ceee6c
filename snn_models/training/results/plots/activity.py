"""Figures of what a network does and costs."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, MaxNLocator

from tonic_esimagenet.plots import NotebookFigure, figure_style, show_shares

from ....analysis.prices import Cost
from .rows import MOST_NAMES, layer_label, name_rows, rows_height


@figure_style()
def plot_firing_rates(result: Mapping[str, Any]) -> Figure:
    """The share of each layer's neurons that fires in a time step, from `evaluate`'s result."""
    if not result["firing_rates"]:
        raise ValueError("the network has no spiking neurons")
    figure = NotebookFigure(3.5, rows_height(len(result["firing_rates"])))
    draw_firing_rates(figure.add_subplot(), result, MOST_NAMES)
    return figure


def draw_firing_rates(axes: Any, result: Mapping[str, Any], most_names: int = 22) -> None:
    rates = result["firing_rates"]
    axes.barh(range(len(rates)), list(rates.values()))
    name_rows(axes, list(map(layer_label, rates)), most_names)
    axes.set(xlabel="firing rate", xlim=(0, 1.05 * max(rates.values()) or 1))
    show_shares(axes.xaxis)


@figure_style()
def plot_cost(costs: Cost | Mapping[str, Any]) -> Figure:
    """Operations and energy for each layer of a `Cost` or of `evaluate`'s result.

    A dictionary of those gives a row for each network.
    """
    if isinstance(costs, Cost) or isinstance(costs.get("layers", costs.get("confusion")), list):
        whole = _summary(costs)
        layers = _largest(whole["layers"])
        rows: list[Any] = [whole | one | {"name": layer_label(one["name"])} for one in layers]
        title = f"in all {_rounded(whole['energy'], 'J')}"
    else:
        rows, title = [_summary(cost) | {"name": name} for name, cost in costs.items()], ""
    kinds = ("addition", "multiplication")
    counts = np.array([[row[f"{kind}s"] for row in rows] for kind in kinds], float)
    joules = counts * [[row[f"{kind}_pj"] * 1e-12 for row in rows] for kind in kinds]
    figure = NotebookFigure(7, rows_height(len(rows)) + 0.2)
    left, right = figure.subplots(1, 2, sharey=True)
    for axes, values, unit in ((left, counts, ""), (right, joules, "J")):
        axes.barh(range(len(rows)), values[0])
        bars = axes.barh(range(len(rows)), values[1], left=values[0])
        totals = [_rounded(total, unit) for total in values.sum(0)]
        axes.bar_label(bars, totals, padding=2, fontsize=7)
        axes.set_xlim(0, 1.22 * values.sum(0).max() or 1)
        axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
        axes.xaxis.set_major_formatter(EngFormatter(unit))
        name_rows(axes, [row["name"] for row in rows])
    left.set_xlabel("operations for one sample")
    right.set_xlabel(", ".join(filter(None, ["energy for one sample", title])))
    figure.legend(left.containers, [f"{k}s" for k in kinds], loc="outside upper center", ncols=2)
    return figure


def _rounded(value: float, unit: str) -> str:
    return EngFormatter(unit)(float(f"{value:.3g}"))


def _summary(cost: Any) -> dict[str, Any]:
    summary = cost.summary() if isinstance(cost, Cost) else cost.get("cost", cost)
    if summary is None:
        raise ValueError("this result has no cost: count_cost says which layer it cannot count")
    return summary


def _largest(layers: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """The layers that show beside the dearest, in order, and a row for all the others."""
    energies = np.array([layer["energy"] for layer in layers])
    dearest = np.argsort(-energies, kind="stable")[: MOST_NAMES - 1]
    kept = sorted(dearest[energies[dearest] > energies.max(initial=0) / 30])
    others = [layer for n, layer in enumerate(layers) if n not in kept and layer["energy"]]
    rest = {key: sum(layer[key] for layer in others) for key in ("additions", "multiplications")}
    rows = [layers[n] for n in kept]
    return [*rows, rest | {"name": f"other layers ({len(others)})"}] if others or not rows else rows
