"""`es-imagenet entropy`."""

import argparse
from typing import Any

from . import analysing
from .runner import positive_int


def add_to(subparsers: Any) -> None:
    summary = "compare the 2D entropy of paths, and of reconstructions and grey pictures"
    parser = analysing.add_parser(subparsers, "entropy", summary, "a folder of pictures")
    parser.add_argument("--steps", type=positive_int, default=12, metavar="N", help="default: 12")
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> int:
    from ..analysis import compare_entropy

    result = compare_entropy(steps=arguments.steps, **analysing.options(arguments))
    summary = result.summary()
    lines = [f"mean 2D entropy of {summary['samples']:,} pictures, in bits"]
    lines.append("steps" + "".join(f"{name:>9}" for name in summary["by_steps"]))
    for steps, row in enumerate(zip(*summary["by_steps"].values(), strict=True), 1):
        lines.append(f"{steps:5}" + "".join(f"{bits:9.2f}" for bits in row))
    lines += [f"{name:16}{bits:7.2f}" for name, bits in summary["by_picture"].items()]
    return analysing.finish(arguments, result, "plot_entropy", summary, lines)
