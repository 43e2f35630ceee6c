"""`es-imagenet fidelity`."""

import argparse
from typing import Any

from . import analysing


def add_to(subparsers: Any) -> None:
    summary = "compare both reconstructions with the true brightness"
    parser = analysing.add_parser(subparsers, "fidelity", summary, "a folder of pictures")
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> int:
    from ..analysis import compare_reconstructions

    result = compare_reconstructions(**analysing.options(arguments))
    summary = result.summary()
    lines = [f"means of {summary['samples']:,} pictures"] + [
        f"{name:14} SSIM {similarity:.3f}, correlation {summary['correlation'][name]:.3f}"
        for name, similarity in summary["ssim"].items()
    ]
    return analysing.finish(arguments, result, "plot_fidelity", summary, lines)
