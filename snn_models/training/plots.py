"""Plots of networks."""

from collections.abc import Mapping

import numpy as np
from matplotlib.figure import Figure

from tonic_esimagenet.plots import NotebookFigure

from ..analysis.cost import ADDITION_PICOJOULES, MULTIPLICATION_PICOJOULES, Cost, LayerCost


def plot_cost(costs: Cost | Mapping[str, Cost]) -> Figure:
    """Operations and energy for each layer of one network, or for several networks by name."""
    rows: dict[str, LayerCost]
    if isinstance(costs, Cost):
        rows = {
            layer.name: layer for layer in costs.layers if layer.energy > costs.total.energy / 1000
        }
    else:
        rows = {name: cost.total for name, cost in costs.items()}
    additions = np.array([row.additions for row in rows.values()]) / 1e9
    multiplications = np.array([row.multiplications for row in rows.values()]) / 1e9
    figure = NotebookFigure(11, 1.5 + 0.3 * len(rows))
    left, right = figure.subplots(1, 2, sharey=True)
    places = np.arange(len(rows))
    left.barh(places - 0.2, additions, 0.4, label="additions")
    left.barh(places + 0.2, multiplications, 0.4, label="multiplications")
    left.set(xlabel="billions of operations for one sample", yticks=places, yticklabels=list(rows))
    left.invert_yaxis()
    adding = additions * ADDITION_PICOJOULES
    right.barh(places, adding)
    right.barh(places, multiplications * MULTIPLICATION_PICOJOULES, left=adding)
    right.set(
        xlabel="energy for one sample, mJ",
        xlim=(0, 1050 * max(row.energy for row in rows.values())),
    )
    figure.legend(loc="outside upper center", ncols=2)
    return figure
