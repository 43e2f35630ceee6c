"""Pictures of samples, and plots of the analyses. Each `plot_` function gives a figure."""

import os
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter
from PIL import Image

from ._support.atomic import atomic_write
from ._support.figures import NotebookFigure, save_figure
from .analysis import EntropyComparison, EventStatistics, Fidelity
from .analysis.alignment import shared_region
from .analysis.event_rates import SWEEP_THRESHOLDS
from .odg.brightness import Picture, colours
from .odg.events import check_frames
from .odg.transform import ODG
from .transforms.framing import as_frames
from .transforms.reconstruction import reconstructions

__all__ = [
    "NotebookFigure",
    "plot_entropy",
    "plot_event_rates",
    "plot_fidelity",
    "plot_picture",
    "plot_sample",
    "save_figure",
    "save_gif",
]

_ON, _OFF = "#d55e00", "#0072b2"  # told apart with any colour vision
_PALETTE = np.frombuffer(bytes.fromhex(f"ffffff{_OFF[1:]}{_ON[1:]}000000"), np.uint8).reshape(4, 3)
_GIF_SIDE = 448
_GIF_FRAME_MS = 150


def plot_picture(picture: Picture, odg: ODG | None = None, title: str = "") -> Figure:
    """A picture, its events step by step, and both reconstructions."""
    odg = odg or ODG()
    scaled = colours(picture, odg.geometry.scaled_size)
    seen = np.full((*odg.sensor_size[1::-1], 3), 255, np.uint8)
    on_sensor, in_picture = shared_region(odg, scaled[..., 0])
    seen[on_sensor] = scaled[in_picture]
    return _sample_figure(as_frames(odg(picture), odg), odg, title, seen)


def plot_sample(sample: np.ndarray, odg: ODG | None = None, title: str = "") -> Figure:
    """Events or frames that `odg` made, step by step, and both reconstructions."""
    odg = odg or ODG()
    return _sample_figure(as_frames(sample, odg), odg, title, None)


def _sample_figure(frames: np.ndarray, odg: ODG, title: str, picture: np.ndarray | None) -> Figure:
    edges, grey = (method(frames)[0] for method in reconstructions(odg).values())
    reach = max(int(np.abs(edges).max()), 1)
    large = [
        *([] if picture is None else [("picture", picture, {})]),
        ("all events", frames.sum((0, 1)), {"cmap": "gray_r", "vmin": 0, "vmax": len(frames)}),
        ("Edge-Integral", edges, {"cmap": "gray", "vmin": -reach, "vmax": reach}),
        ("least squares", grey, {"cmap": "gray", "vmin": 0, "vmax": 255}),
    ]
    small: list[Any] = [
        (f"step {n}", _PALETTE[_marks(frame)], {}) for n, frame in enumerate(frames, 1)
    ]
    aspect, rows = np.clip(frames.shape[2] / frames.shape[3], 0.3, 1.5), -(-len(frames) // 8)
    heights = [12 / len(large) * aspect + 0.3, rows * (1.5 * aspect + 0.3)]
    figure = NotebookFigure(12, sum(heights) + 0.5)
    top, bottom = figure.subfigures(2, 1, height_ratios=heights, squeeze=False).flat
    for part, panels, columns in ((top, large, len(large)), (bottom, small, 8)):
        for position, (name, image, style) in enumerate(panels, 1):
            axes = part.add_subplot(-(-len(panels) // columns), columns, position)
            axes.imshow(image, **style)
            axes.set(title=name, xticks=[], yticks=[])
    figure.suptitle(title, fontsize=15, parse_math=False)
    figure.supxlabel("orange: ON (brighter), blue: OFF (darker)", fontsize=10)
    return figure


def _marks(frame: np.ndarray) -> np.ndarray:
    """Each pixel's place in the palette."""
    return (frame[0] > 0) + 2 * (frame[1] > 0).astype(np.uint8)


def save_gif(frames: np.ndarray, path: str | os.PathLike[str]) -> None:
    """Write frames (T, 2, H, W) as a looping animation."""
    frames = check_frames(frames)
    zoom = max(_GIF_SIDE // max(frames.shape[2:]), 1)
    images = [Image.fromarray(_marks(frame).repeat(zoom, 0).repeat(zoom, 1)) for frame in frames]
    for image in images:
        image.putpalette(_PALETTE.tobytes())
    with atomic_write(Path(path).expanduser()) as file:
        images[0].save(
            file, "GIF", save_all=True, append_images=images[1:], duration=_GIF_FRAME_MS, loop=0
        )


def plot_event_rates(statistics: EventStatistics) -> Figure:
    """The ON and OFF histograms and, for pictures, the threshold sweep."""
    panels = 1 if statistics.level_rates is None else 2
    figure = NotebookFigure(5.5 * panels, 4)
    axes, counts = figure.add_subplot(1, panels, 1), statistics.histograms()
    for name, colour, width in (("on", _ON, 3), ("off", _OFF, 1.5)):
        axes.stairs(
            counts[name], counts["edges"], color=colour, linewidth=width, label=name.upper()
        )
    axes.set(xlabel="event rate", ylabel="samples", title=f"Threshold {statistics.odg.threshold:g}")
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.legend()
    if panels == 2:
        mean, spread = np.transpose([statistics.rate_at(value) for value in SWEEP_THRESHOLDS])
        axes = figure.add_subplot(1, 2, 2)
        axes.plot(SWEEP_THRESHOLDS, mean, label="mean")
        band = (mean - spread).clip(0), mean + spread
        axes.fill_between(SWEEP_THRESHOLDS, *band, alpha=0.2, label="± standard deviation")
        axes.plot(statistics.odg.threshold, statistics.rates.mean(), "ko", label="chosen")
        axes.set(xlabel="threshold", ylabel="event rate", title="Threshold sweep")
        axes.yaxis.set_major_formatter(PercentFormatter(1))
        axes.legend()
    return figure


def plot_entropy(comparison: EntropyComparison) -> Figure:
    """Entropy against steps for each path, and the Edge-Integral's beside grey pictures'."""
    figure = NotebookFigure(11, 4)
    left, right = figure.subplots(1, 2)
    for name, rows in comparison.by_steps.items():
        left.plot(range(1, rows.shape[1] + 1), rows.mean(0), marker="o", label=name)
    left.set(xlabel="steps", ylabel="2D entropy, bits", title="Edge-Integral by path")
    left.xaxis.set_major_locator(MaxNLocator(integer=True))
    left.legend()
    right.boxplot(list(comparison.by_picture.values()), tick_labels=list(comparison.by_picture))
    right.set(ylabel="2D entropy, bits", title="Reconstruction and grey pictures")
    return figure


def plot_fidelity(fidelity: Fidelity) -> Figure:
    figure = NotebookFigure(8, 4)
    scores = {"SSIM": fidelity.ssim, "Correlation with brightness": fidelity.correlation}
    for axes, (title, values) in zip(figure.subplots(1, 2), scores.items(), strict=True):
        axes.boxplot(list(values.values()), tick_labels=list(values), widths=0.5)
        axes.set_title(title)
    return figure
