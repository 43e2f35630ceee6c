"""`es-imagenet verify`."""

import argparse
from pathlib import Path
from typing import Any

from .making import add_workers_option, printable


def add_to(subparsers: Any) -> None:
    summary = "read every sample, and list the missing and damaged ones"
    parser = subparsers.add_parser("verify", help=summary, description=summary)
    parser.add_argument("root", type=Path, metavar="ROOT", help="a dataset in any layout")
    add_workers_option(parser)
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> int:
    from ..prepare.verify import verify

    result = verify(arguments.root, workers=arguments.workers)
    for kind, messages in (("missing", result.missing), ("damaged", result.damaged)):
        for message in messages:
            print(printable(f"{kind}: {message}"))
    print(
        f"{result.samples:,} samples checked: "
        f"{len(result.missing):,} missing, {len(result.damaged):,} damaged"
    )
    return int(not result.ok)
