"""`snn-models demo`."""

import argparse
from pathlib import Path
from typing import Any

from tonic_esimagenet.commands import positive_int


def add_to(subparsers: Any) -> None:
    summary = "turn handwritten digits into events and train a spiking ResNet on them"
    parser = subparsers.add_parser("demo", help=summary, description=summary)
    parser.add_argument(
        "--out", type=Path, default="runs/demo", metavar="RUN", help="default: runs/demo"
    )
    parser.add_argument("--epochs", type=positive_int, default=5, metavar="N", help="default: 5")
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> None:
    from ..training.demo import MODEL, PICTURE_NAME, run_demo

    scores = run_demo(arguments.out, arguments.epochs)["val"]
    print(f"{MODEL} reads {scores['top1']:.1%} of {scores['samples']} held-out digits correctly")
    print(f"photograph, events and reconstructions: {arguments.out / PICTURE_NAME}")
