"""Pictures of samples, and plots of the analyses. Each `plot_` function gives a figure."""

import os
import textwrap
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from PIL import Image

from ._support.atomic import atomic_write
from ._support.figures import (
    COLOURS,
    NotebookFigure,
    as_label,
    figure_style,
    save_figure,
    show_counts,
    show_shares,
)
from .analysis import EntropyComparison, EventStatistics, Fidelity
from .analysis.alignment import shared_region
from .analysis.event_rates import SWEEP_THRESHOLDS
from .odg.brightness import colours
from .odg.events import EVENT_DTYPE, STEP_US, check_frames
from .odg.paths import RELEASE_STEPS
from .odg.pixels import Picture
from .odg.transform import ODG
from .transforms.framing import ToStepFrames, as_frames
from .transforms.reconstruction import reconstructions

__all__ = [
    "NotebookFigure",
    "as_label",
    "figure_style",
    "plot_entropy",
    "plot_event_rates",
    "plot_fidelity",
    "plot_picture",
    "plot_sample",
    "save_figure",
    "save_gif",
    "show_counts",
    "show_shares",
]

_OFF, _ON = COLOURS[:2]
_PALETTE = np.frombuffer(bytes.fromhex(f"ffffff{_OFF[1:]}{_ON[1:]}000000"), np.uint8).reshape(4, 3)
_MOST_TIME_STEPS = 32  # more panels than these do not fit a page
_GIF_SIDE = 448
_GIF_FRAME_MS = 150


def plot_picture(picture: Picture, odg: ODG | None = None, title: str = "") -> Figure:
    """A picture, its events in each time step, and both reconstructions."""
    odg = odg or ODG()
    scaled = colours(picture, odg.geometry)
    seen = np.full((*odg.sensor_size[1::-1], 3), 255, np.uint8)
    on_sensor, in_picture = shared_region(odg, scaled[..., 0])
    seen[on_sensor] = scaled[in_picture]
    return _sample_figure(as_frames(odg(picture), odg), odg, title, seen)


def plot_sample(sample: np.ndarray, odg: ODG | None = None, title: str = "") -> Figure:
    """Events or frames in each time step and, for a sample that ODG made, both reconstructions.

    Without `odg`, the sensor is as large as the events need, and a camera's events are cut into
    eight equal time steps.
    """
    sample = np.asarray(sample)
    if odg is not None:
        return _sample_figure(as_frames(sample, odg), odg, title, None)
    frames = _framed(sample) if sample.dtype.names else check_frames(sample)
    # ODG gives a pixel one event in a time step at most. A camera gives counts.
    return _sample_figure(frames, ODG() if frames.sum(1).max() <= 1 else None, title, None)


def _framed(events: np.ndarray) -> np.ndarray:
    if not set(events.dtype.names or ()) >= set("xytp"):
        raise ValueError("expected events with the fields x, y, t and p")
    if not len(events):
        return as_frames(events, ODG())
    spans = [(int(events[axis].min()), int(events[axis].max()) + 1) for axis in "xy"]
    longer = max(stop for _, stop in spans)
    width, height = (min(start + stop, longer) for start, stop in spans)  # pictures are centred
    if 200 < longer <= 224:  # the release's sensor, whose border may be quiet
        width = height = 224
    times = events["t"].astype(np.int64)
    if np.abs(times % STEP_US - STEP_US / 2).max() > STEP_US / 4:  # ODG's are in mid-step
        events = events[["x", "y", "t", "p"]].astype(EVENT_DTYPE)
        times = (times - times.min()) * RELEASE_STEPS * STEP_US // (np.ptp(times) + 1)
        events["t"] = times
    steps = max(int(times.max()) // STEP_US + 1, RELEASE_STEPS)
    return ToStepFrames((width, height, 2), steps)(events)


@figure_style()
def _sample_figure(
    frames: np.ndarray, odg: ODG | None, title: str, picture: np.ndarray | None
) -> Figure:
    counts = frames.sum((0, 1), np.float64)
    large: list[Any] = [] if picture is None else [("picture", picture, {})]
    large.append(("all events", counts, {"cmap": "gray_r", "vmin": 0, "vmax": counts.max() or 1}))
    if odg is not None and odg.steps == len(frames):
        edges, grey = (method(frames)[0] for method in reconstructions(odg).values())
        reach = max(int(np.abs(edges).max()), 1)
        large.append(("Edge-Integral", edges, {"cmap": "gray", "vmin": -reach, "vmax": reach}))
        large.append(("least squares", grey, {"cmap": "gray", "vmin": 0, "vmax": 255}))
    shown = np.linspace(0, len(frames) - 1, min(len(frames), _MOST_TIME_STEPS)).round().astype(int)
    small: list[Any] = [(f"time step {n + 1}", _PALETTE[_marks(frames[n])], {}) for n in shown]
    aspect = frames.shape[2] / frames.shape[3]
    columns = min(len(small), 8 if aspect > 0.5 or len(small) > 16 else 4)
    grids = [(large, len(large)), (small, columns)]
    heights = [
        -(-len(panels) // across) * (min(6.6 / across * aspect, tallest) + 0.25)
        for (panels, across), tallest in zip(grids, (2.1, 1.2), strict=True)
    ]
    figure = NotebookFigure(7, sum(heights) + (0.5 if title else 0.25))
    parts = figure.subfigures(2, 1, height_ratios=heights, squeeze=False).flat
    for part, (panels, across), size in zip(parts, grids, (8, 7), strict=True):
        for position, (name, image, style) in enumerate(panels, 1):
            axes = part.add_subplot(-(-len(panels) // across), across, position)
            axes.imshow(image, **style)
            axes.set(xticks=[], yticks=[])
            axes.set_title(name, fontsize=size, pad=3)
    if title:
        figure.suptitle(as_label(title, 80), fontsize=10)
    key = "orange: ON (brighter), blue: OFF (darker)"
    key += ", black: both" if (frames > 0).all(1).any() else ""
    key += f"; {len(shown)} of {len(frames)} time steps" if len(shown) < len(frames) else ""
    figure.supxlabel(key, fontsize=8)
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


@figure_style()
def plot_event_rates(statistics: EventStatistics, threshold: float | None = None) -> Figure:
    """The ON and OFF histograms and, for pictures, the sweep with a mark at `threshold`.

    The default is the threshold that the statistics, and so the histograms, were made with.
    """
    measured = statistics.odg.threshold
    panels = 1 if statistics.level_rates is None and threshold in (None, measured) else 2
    figure = NotebookFigure(3.5 * panels, 2.6)
    axes, counts = figure.add_subplot(1, panels, 1), statistics.histograms()
    for name, colour, width in (("on", _ON, 2), ("off", _OFF, 1)):
        axes.stairs(
            counts[name], counts["edges"], color=colour, linewidth=width, label=name.upper()
        )
    axes.set(xlabel="event rate", ylabel="samples", title=f"At threshold {measured:g}")
    show_shares(axes.xaxis)
    show_counts(axes.yaxis)
    axes.legend()
    if panels == 2:
        marked = measured if threshold is None else threshold
        rate = statistics.rate_at(marked)[0]
        ends = (*SWEEP_THRESHOLDS, marked)
        sweep = np.union1d(np.arange(min(ends), max(ends), 0.01).round(6), ends)
        mean, spread = np.transpose([statistics.rate_at(value) for value in sweep])
        axes = figure.add_subplot(1, 2, 2)
        axes.plot(sweep, mean, label="mean")
        band = (mean - spread).clip(0), mean + spread
        axes.fill_between(sweep, *band, alpha=0.2, linewidth=0, label="± standard deviation")
        axes.plot(marked, rate, "ko", label=f"{marked:g} gives {rate:.2%}")
        axes.set(xlabel="threshold", ylabel="event rate", title="Threshold sweep")
        show_shares(axes.yaxis)
        axes.legend()
    return figure


@figure_style()
def plot_entropy(comparison: EntropyComparison) -> Figure:
    """Entropy against time steps for each path, and the Edge-Integral's beside grey pictures'."""
    figure = NotebookFigure(7, 2.6)
    left, right = figure.subplots(1, 2)
    for name, rows in comparison.by_steps.items():
        left.plot(range(1, rows.shape[1] + 1), rows.mean(0), marker="o", label=name)
    left.set(xlabel="time steps", ylabel="2D entropy, bits", title="Edge-Integral by path")
    show_counts(left.xaxis)
    left.legend()
    _boxes(right, comparison.by_picture)
    right.set(ylabel="2D entropy, bits", title="Reconstruction and grey pictures")
    return figure


@figure_style()
def plot_fidelity(fidelity: Fidelity) -> Figure:
    """How near each reconstruction comes to the pictures' brightness."""
    figure = NotebookFigure(7, 2.6)
    scores = {"SSIM": fidelity.ssim, "correlation with brightness": fidelity.correlation}
    for axes, (name, values) in zip(figure.subplots(1, 2), scores.items(), strict=True):
        _boxes(axes, values)
        axes.set_ylabel(name)
    return figure


def _boxes(axes: Any, values: dict[str, np.ndarray]) -> None:
    axes.boxplot(
        list(values.values()),
        tick_labels=[textwrap.fill(name, 9 if len(values) > 2 else 20) for name in values],
        widths=0.5,
        medianprops={"color": _ON},
        flierprops={"markersize": 2.5, "markeredgewidth": 0.5},
    )
