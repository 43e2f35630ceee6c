"""`es-imagenet convert`."""

import argparse
from pathlib import Path
from typing import Any

from .making import add_workers_option, report
from .runner import add_odg_options, odg_options


def add_to(subparsers: Any) -> None:
    summary = "make an event dataset from pictures; run it again to finish, check or repair it"
    parser = subparsers.add_parser("convert", help=summary, description=summary)
    parser.add_argument(
        "source", type=Path, metavar="SRC", help="labelled pictures: folders, tars or parquet"
    )
    parser.add_argument("destination", type=Path, metavar="DST", help="a new or empty folder")
    parser.add_argument("--packed", action="store_true", help="write a few large files, not .npz")
    add_odg_options(parser)
    parser.add_argument(
        "--val-labels", type=Path, metavar="FILE", help="labels of a flat validation folder or tar"
    )
    add_workers_option(parser)
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> int:
    from ..odg.transform import ODG
    from ..prepare.convert import convert

    manifest = convert(
        arguments.source,
        arguments.destination,
        ODG(**odg_options(arguments)),
        packed=arguments.packed,
        val_labels=arguments.val_labels,
        workers=arguments.workers,
    )
    return report(arguments.destination, manifest)
