"""`es-imagenet pack`."""

import argparse
from pathlib import Path
from typing import Any

from .making import add_workers_option, report


def add_to(subparsers: Any) -> None:
    summary = "store a dataset in a few large files, smaller and faster, without loss"
    parser = subparsers.add_parser("pack", help=summary, description=summary)
    parser.add_argument("source", type=Path, metavar="SRC", help="a dataset in any layout")
    parser.add_argument("destination", type=Path, metavar="DST", help="a new or empty folder")
    parser.add_argument(
        "--skip-damaged", action="store_true", help="leave out missing and damaged samples"
    )
    add_workers_option(parser)
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> int:
    from ..prepare.pack import pack

    manifest = pack(
        arguments.source,
        arguments.destination,
        skip_damaged=arguments.skip_damaged,
        workers=arguments.workers,
    )
    return report(arguments.destination, manifest)
