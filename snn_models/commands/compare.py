"""`snn-models compare`."""

import argparse
import json
from pathlib import Path
from typing import Any

from .output import add_plot_option


def add_to(subparsers: Any) -> None:
    summary = "tabulate runs, with the mean and SD over those that differ only in seed"
    parser = subparsers.add_parser("compare", help=summary, description=summary)
    add = parser.add_argument
    add("folders", type=Path, nargs="+", metavar="RUN", help="runs, or folders of runs")
    add("--json", action="store_true", help="print the table as JSON")
    add("--csv", type=Path, metavar="FILE", help="also write it for a spreadsheet")
    add("--latex", type=Path, metavar="FILE", help="also write it as a LaTeX tabular")
    add_plot_option(parser, "the learning curves")
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> None:
    from ..training.results.comparison import compare
    from ..training.results.tables import write_text

    comparison = compare(arguments.folders)
    print(json.dumps(comparison.summary()) if arguments.json else comparison)
    if arguments.csv:
        write_text(arguments.csv, comparison.csv())
    if arguments.latex:
        write_text(arguments.latex, comparison.latex())
    if arguments.plot:
        from tonic_esimagenet.plots import save_figure

        from ..training.results.plots.curves import plot_learning_curves

        save_figure(plot_learning_curves(comparison), arguments.plot)
