"""Figures of what `evaluate` and `predict` give."""

from collections.abc import Mapping, Sequence
from pathlib import PurePath
from typing import Any

import numpy as np
from matplotlib.colors import LinearSegmentedColormap, PowerNorm, to_hex
from matplotlib.figure import Figure

from tonic_esimagenet.plots import NotebookFigure, as_label, figure_style, show_counts, show_shares

from .activity import draw_firing_rates
from .rows import name_rows, rows_height

Result = Mapping[str, Any]
_MOST_NAMED = 20  # classes; more are numbered
_MOST_WRITTEN = 12  # classes whose cells have room for a count
_MOST_PREDICTIONS = 12


@figure_style()
def plot_evaluation(result: Result) -> Figure:
    """The confusion matrix, accuracy by class and by time steps, and the firing rates."""
    optional = {"accuracy_by_time_steps": _draw_time_steps, "firing_rates": draw_firing_rates}
    drawings: list[Any] = [_draw_confusion, _draw_classes]
    drawings += [draw for key, draw in optional.items() if result[key]]
    rows = -(-len(drawings) // 2)
    figure = NotebookFigure(7, 3.2 * rows)
    parts = figure.subfigures(rows, 2, width_ratios=(4, 3), squeeze=False).flat
    for part, draw in zip(parts, drawings, strict=False):
        draw(part.add_subplot(), result)
    return figure


@figure_style()
def plot_confusion(result: Result) -> Figure:
    """The share of each class's samples that was taken for each class."""
    figure = NotebookFigure(4.6, 3.8)
    _draw_confusion(figure.add_subplot(), result)
    return figure


@figure_style()
def plot_class_accuracy(result: Result) -> Figure:
    """Top-1 accuracy for each class that has samples, from the best to the worst."""
    classes = sum(map(bool, result["class_samples"]))
    figure = NotebookFigure(3.5, rows_height(classes) if classes <= _MOST_NAMED else 2.6)
    _draw_classes(figure.add_subplot(), result)
    return figure


@figure_style()
def plot_time_steps(result: Result) -> Figure:
    """Top-1 accuracy had the network answered after each time step, ± its standard error."""
    if not result["accuracy_by_time_steps"]:
        raise ValueError("the network answers once, after all time steps")
    figure = NotebookFigure(3.5, 2.6)
    _draw_time_steps(figure.add_subplot(), result)
    return figure


@figure_style()
def plot_predictions(predictions: Sequence[Result]) -> Figure:
    """The likeliest classes for each of `predict`'s first twelve results."""
    shown = predictions[:_MOST_PREDICTIONS]
    if not shown:
        raise ValueError("there are no predictions to draw")
    across = min(len(shown), 2)
    down = -(-len(shown) // across)
    figure = NotebookFigure(3.5 * across, down * (0.5 + 0.16 * len(shown[0]["classes"])) + 0.3)
    for position, prediction in enumerate(shown, 1):
        axes, shares = figure.add_subplot(down, across, position), prediction["probabilities"]
        bars = axes.barh(range(len(shares)), shares)
        axes.bar_label(bars, [f"{share:.1%}" for share in shares], padding=2, fontsize=7)
        name_rows(axes, prediction["classes"])
        axes.set(title=as_label(PurePath(prediction["name"]).name), xlim=(0, 1.25), xticks=[])
    rest = f"; the first {len(shown)} of {len(predictions):,}" if predictions[len(shown) :] else ""
    figure.supxlabel(f"probability{rest}", fontsize=8)
    return figure


def _draw_confusion(axes: Any, result: Result) -> None:
    true, predicted, counts = np.transpose(result["confusion"])
    shares = counts / np.asarray(result["class_samples"])[true]
    colours = LinearSegmentedColormap.from_list("shares", ["white", to_hex("C0"), "#001c2c"])
    classes = len(result["classes"])
    if classes <= 100:
        matrix = np.zeros((classes, classes))
        matrix[true, predicted] = shares
        cells = axes.imshow(matrix, colours, aspect="auto", interpolation="nearest", vmin=0, vmax=1)
    else:  # a cell would be too small to see, so each that has samples is a dot
        order = shares.argsort()
        cells = axes.scatter(
            predicted[order], true[order], 1.2, shares[order], marker="s", linewidths=0,
            cmap=colours, norm=PowerNorm(0.5, 0, 1), rasterized=True,
        )  # fmt: skip
        axes.set(xlim=(-0.5, classes - 0.5), ylim=(classes - 0.5, -0.5))
    if classes <= _MOST_NAMED:
        names = [as_label(name, 18) for name in result["classes"]]
        slant = {"rotation": 45 if classes <= _MOST_WRITTEN else 90, "rotation_mode": "anchor"}
        slant = slant | {"ha": "right", "va": "center"} if max(map(len, names)) > 2 else {}
        axes.set_xticks(range(classes), names, fontsize=7, **slant)
        axes.set_yticks(range(classes), names, fontsize=7)
    else:
        show_counts(axes.xaxis)
        show_counts(axes.yaxis)
    if classes <= _MOST_WRITTEN and classes * len(str(counts.max())) <= 36:
        size = 6 if classes > 5 else 8
        for row, column, count, share in zip(true, predicted, counts, shares, strict=True):
            colour = "white" if share > 0.35 else "black"
            axes.text(column, row, count, color=colour, ha="center", va="center", fontsize=size)
    axes.set(xlabel="predicted class", ylabel="true class")
    show_shares(axes.figure.colorbar(cells, pad=0.02, label="share of the true class").ax.yaxis)


def _draw_classes(axes: Any, result: Result) -> None:
    pairs = zip(result["classes"], result["class_accuracy"], strict=True)
    ranked = sorted((pair for pair in pairs if pair[1] is not None), key=lambda pair: -pair[1])
    names, accuracies = zip(*ranked, strict=True)
    overall = {"color": "C1", "linestyle": "--", "label": f"all samples: {result['top1']:.1%}"}
    if len(ranked) <= _MOST_NAMED:
        axes.barh(range(len(names)), accuracies)
        axes.axvline(result["top1"], **overall)
        name_rows(axes, names)
        axes.set(xlabel="top-1 accuracy", xlim=(0, 1))
        show_shares(axes.xaxis)
    else:
        axes.stairs(accuracies, np.arange(len(names) + 1), fill=True)
        axes.axhline(result["top1"], **overall)
        axes.set(xlabel="classes, best first", xlim=(0, len(names)))
        axes.set(ylabel="top-1 accuracy", ylim=(0, 1))
        show_shares(axes.yaxis)
    axes.legend(loc="lower right", bbox_to_anchor=(1, 1), borderaxespad=0)


def _draw_time_steps(axes: Any, result: Result) -> None:
    top1 = np.asarray(result["accuracy_by_time_steps"])
    error, steps = np.sqrt(top1 * (1 - top1) / result["samples"]), np.arange(1, len(top1) + 1)
    if len(steps) <= 20:
        axes.errorbar(steps, top1, error, marker="o", elinewidth=0.7, capsize=2)
    else:
        axes.plot(steps, top1)
        axes.fill_between(steps, top1 - error, top1 + error, alpha=0.2, linewidth=0)
    axes.set(xlabel="time steps", ylabel="top-1 accuracy ± standard error")
    axes.set(xlim=(0.5, len(steps) + 0.5), ylim=(0, min(1.1 * (top1 + error).max(), 1.02) or 1))
    show_counts(axes.xaxis)
    show_shares(axes.yaxis)
