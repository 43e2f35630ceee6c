"""`snn-models evaluate`."""

import argparse
import json
from pathlib import Path
from typing import Any

from tonic_esimagenet.commands import positive_int

from .options import add_hardware_options, add_neuron_option, given, is_first_process


def add_to(subparsers: Any) -> None:
    summary = "measure a trained network's accuracy"
    parser = subparsers.add_parser("evaluate", help=summary, description=summary)
    add = parser.add_argument
    add("folder", type=Path, metavar="RUN", help="a run's folder, or one of the authors' files")
    add("data", type=Path, metavar="DATA", help="an event dataset, or pictures in class folders")
    add("--batch-size", type=positive_int, metavar="N", help="default: 32")
    add("--json", action="store_true", help="print the result as JSON")
    add_neuron_option(parser)
    add_hardware_options(parser)
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> None:
    from ..training.evaluation import evaluate
    from ..training.report import accuracy

    options = given(arguments, "neuron", "batch_size", "device", "workers")
    result = evaluate(arguments.folder, arguments.data, **options)
    if is_first_process():
        which = "validation samples" if result["split"] == "val" else "samples, all of the data"
        text = f"{result['samples']:,} {which}: {accuracy(result)}"
        print(json.dumps(result) if arguments.json else text)
