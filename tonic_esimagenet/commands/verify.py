"""`es-imagenet verify`."""

import argparse
from pathlib import Path
from typing import Any

from .making import add_workers_option, printable


def add_to(subparsers: Any) -> None:
    summary = "read every sample, and list the missing, damaged and unlisted ones"
    parser = subparsers.add_parser("verify", help=summary, description=summary)
    parser.add_argument("root", type=Path, metavar="ROOT", help="a dataset in any layout")
    add_workers_option(parser)
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> int:
    from ..prepare.verify import verify

    result = verify(arguments.root, workers=arguments.workers)
    problems = {"missing": result.missing, "damaged": result.damaged}
    problems |= {"unlisted": result.unlisted} if result.unlisted else {}
    for kind, messages in problems.items():
        for message in messages:
            print(printable(f"{kind}: {message}"))
    counts = ", ".join(f"{len(messages):,} {kind}" for kind, messages in problems.items())
    print(f"{result.samples:,} samples checked: {counts}")
    return int(not result.ok)
