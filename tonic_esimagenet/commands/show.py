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
    add("source", type=Path, metavar="SRC", help="a picture, a folder of them or an event dataset")
    add("--index", type=int, default=0, metavar="N", help="which sample, from 0 (default: 0)")
    add("--split", choices=("train", "val"), help="default: train, if there is one")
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
    from ..datasets.viewing import pick_sample

    source = arguments.source
    out = arguments.out or Path(f"{source.resolve().stem}-{arguments.index}-events.png")
    options = odg_options(arguments)
    frames, odg, title, picture, file = pick_sample(
        source, arguments.index, arguments.split, options
    )
    if out.resolve() == Path(file).resolve():
        raise ValueError(f"{out} is the picture itself: choose another --out")
    if out.suffix.lower() == ".gif":
        plots.save_gif(frames, out)
    elif picture is None:
        plots.save_figure(plots.plot_sample(frames, odg, printable(title)), out)
    else:
        plots.save_figure(plots.plot_picture(picture, odg, printable(title)), out)
    print(printable(f"{out}: {title}"))
