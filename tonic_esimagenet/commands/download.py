"""`es-imagenet download`."""

import argparse
from pathlib import Path
from typing import Any

from ..prepare.archive import VALIDATION_URL
from ..prepare.extractors import EXTRACTORS


def add_to(subparsers: Any) -> None:
    summary = "fetch and unpack the release; needs 210 GB free, and resumes"
    alone = f"The validation split alone (4 GB) is at {VALIDATION_URL}"
    parser = subparsers.add_parser("download", help=summary, description=f"{summary}. {alone}")
    parser.add_argument(
        "root", type=Path, metavar="ROOT", help="where it goes; volumes already there are used"
    )
    parser.add_argument("--mirror", metavar="URL", help="a folder that has the same volumes")
    parser.add_argument("--extractor", choices=EXTRACTORS, help="default: each one in turn")
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> None:
    from ..prepare.download import download

    folder = download(arguments.root, mirror=arguments.mirror, extractor=arguments.extractor)
    print(f"The dataset is in {folder}. Any .rar volumes may be deleted.")
