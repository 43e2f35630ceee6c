"""`snn-models predict`."""

import argparse
import json
import sys
from pathlib import Path
from typing import Any

from tonic_esimagenet.commands import positive_int

from .options import given
from .output import add_network_arguments, add_plot_option


def add_to(subparsers: Any) -> None:
    summary = "name the likeliest classes for pictures or samples"
    parser = subparsers.add_parser("predict", help=summary, description=summary)
    add_network_arguments(parser)
    add = parser.add_argument
    add("sources", type=Path, nargs="+", metavar="SRC", help="pictures, .npz samples or folders")
    add("--top", type=positive_int, metavar="N", help="classes for each (default: 5)")
    add_plot_option(parser, "the first twelve")
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> int:
    from ..training.results.prediction import predict
    from ..training.results.tables import one_line

    failed: list[Exception] = []
    options = given(arguments, "top", "neuron", "batch_size", "device", "workers")
    results = predict(arguments.folder, arguments.sources, on_error=failed.append, **options)
    for error in failed:
        print(one_line(f"left out {error}"), file=sys.stderr)
    if arguments.json:
        print(json.dumps(results))
    for result in () if arguments.json else results:
        print(one_line(result["name"]) + ("" if result["events"] else " (no events)"))
        for name, share in zip(result["classes"], result["probabilities"], strict=True):
            print(f"{share:8.1%}  {one_line(name)}")
    if arguments.plot and results:
        from tonic_esimagenet.plots import save_figure

        from ..training.results.plots.accuracy import plot_predictions

        save_figure(plot_predictions(results), arguments.plot)
    return int(bool(failed))
