"""What the subcommands that measure a folder share."""

import argparse
import json
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from .making import add_workers_option, printable
from .runner import add_odg_options, odg_options


def add_parser(subparsers: Any, name: str, summary: str, source: str) -> argparse.ArgumentParser:
    parser = subparsers.add_parser(name, help=summary, description=summary)
    parser.add_argument("source", type=Path, metavar="SRC", help=source)
    add_odg_options(parser)
    parser.add_argument(
        "--plot", type=Path, metavar="FILE", help="also draw it, as PNG, SVG or PDF"
    )
    parser.add_argument("--json", action="store_true", help="print the figures as JSON")
    add_workers_option(parser)
    return parser


def options(arguments: argparse.Namespace) -> dict[str, Any]:
    """An analysis's keywords."""
    from ..datasets.samples import Samples

    source = Samples(arguments.source, odg_options(arguments))
    return {"source": source, "workers": arguments.workers, "progress": True}


def finish(
    arguments: argparse.Namespace,
    result: Any,
    plot: str,
    summary: dict[str, Any],
    lines: Iterable[str],
    **drawing: Any,
) -> int:
    """Print the figures, draw `result` with the function `plot` if asked, and give the status."""
    for message in summary["failed"]:
        print(printable(f"left out {message}"), file=sys.stderr)
    print(json.dumps(summary) if arguments.json else "\n".join(lines))
    if arguments.plot:
        from .. import plots

        plots.save_figure(getattr(plots, plot)(result, **drawing), arguments.plot)
    return int(bool(summary["failed"]))
