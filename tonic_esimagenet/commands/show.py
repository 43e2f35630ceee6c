"""`es-imagenet show`."""

import argparse
from pathlib import Path
from typing import Any

from .making import printable
from .runner import add_odg_options, odg_options


def add_to(subparsers: Any) -> None:
    summary = "draw a picture's or a sample's events and reconstructions"
    parser = subparsers.add_parser("show", help=summary, description=summary)
    add = parser.add_argument
    add("source", type=Path, metavar="SRC", help="a picture, a sample, or a folder of either")
    add("--index", type=int, default=0, metavar="N", help="which sample, from 0 (default: 0)")
    add("--split", choices=("train", "val"), help="default: train, and then val")
    add(
        "--out",
        type=Path,
        metavar="FILE",
        help="a .png, or a .gif to animate (default: SRC's name)",
    )
    add_odg_options(parser)
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> None:
    from .. import plots
    from ..datasets.samples import Samples

    source, index = arguments.source, arguments.index
    out = arguments.out or Path(f"{source.resolve().stem}-{index}-events.png")
    samples = Samples(source, odg_options(arguments), arguments.split)
    if not -len(samples) <= index < len(samples):
        raise ValueError(f"{source} has {len(samples):,} samples, so none has the index {index}")
    (name, frames), picture = samples[index], samples.picture(index)
    odg, title = samples.odg, samples.title(index)
    if out.resolve() == Path(name).resolve():
        raise ValueError(f"{out} is the picture itself: choose another --out")
    if out.suffix.lower() == ".gif":
        plots.save_gif(frames, out)
    elif picture is None:
        plots.save_figure(plots.plot_sample(frames, odg, printable(title)), out)
    else:
        plots.save_figure(plots.plot_picture(picture, odg, printable(title)), out)
    print(printable(f"{out}: {title}"))
