"""The figure of what `compare` gives."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from tonic_esimagenet.plots import NotebookFigure, as_label, figure_style, show_counts, show_shares

from ..comparison import Comparison

_MARKERS = "os^Dv"  # five of these with seven colours tell 35 groups apart


@figure_style()
def plot_learning_curves(comparison: Comparison) -> Figure:
    """Top-1 accuracy and loss after each epoch: each group's mean, in a band of ± one SD."""
    groups = comparison.groups
    figure = NotebookFigure(7, 2.7 + 0.17 * -(-(len(groups) + 2) // 3))
    left, right = figure.subplots(1, 2)
    keys, names = [], []
    for number, group in enumerate(groups):
        look = {"color": f"C{number}", "marker": _MARKERS[number % len(_MARKERS)]}
        epochs = np.arange(1, group.epochs + 1)
        for axes, score in ((left, "top1"), (right, "loss")):
            if group.split != "train":
                mean, _ = group.curve("train", score)
                dot = "." if group.epochs == 1 else ""
                axes.plot(epochs, mean, f"{dot}:", color=look["color"], linewidth=1)
            mean, spread = group.curve(group.split, score)
            style = ":" if group.split == "train" else "-"
            axes.plot(epochs, mean, linestyle=style, markevery=-(-group.epochs // 10), **look)
            if spread is not None:
                band = epochs, mean - spread, mean + spread
                draw = axes.fill_between if group.epochs > 1 else axes.vlines
                draw(*band, color=look["color"], alpha=0.2, linewidth=0 if group.epochs > 1 else 6)
        keys.append(Line2D([], [], **look))  # type: ignore[arg-type]
        runs = f" ({len(group.runs)} runs)" if len(group.runs) > 1 else ""
        names.append(as_label(group.name, 24) + runs)
    for axes, name in ((left, "top-1 accuracy"), (right, "loss")):
        axes.set(xlabel="epoch", ylabel=name)
        show_counts(axes.xaxis)
    left.set_ylim(max(left.get_ylim()[0], -0.01), min(left.get_ylim()[1], 1.01))
    show_shares(left.yaxis)
    keys += [Line2D([], [], color="grey"), Line2D([], [], color="grey", linestyle=":")]
    legend = figure.legend(keys, [""] * len(keys), loc="outside lower center", ncols=3)
    # Afterwards, as matplotlib leaves out a name that starts with an underscore.
    for text, name in zip(legend.get_texts(), [*names, "validation", "training"], strict=True):
        text.set_text(name)
    return figure
