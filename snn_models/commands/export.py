"""`snn-models export`."""

import argparse
from pathlib import Path
from typing import Any

from tonic_esimagenet.commands import sensor_sides

from ..export import export
from .options import add_neuron_option


def add_to(subparsers: Any) -> None:
    summary = "write a trained network as safetensors, ONNX or NIR"
    parser = subparsers.add_parser("export", help=summary, description=summary)
    add = parser.add_argument
    add("folder", type=Path, metavar="RUN", help="a run's folder, an exported or an authors' file")
    add("file", type=Path, metavar="FILE", help="ends in .safetensors, .onnx or .nir")
    add("--size", type=sensor_sides, metavar="N|WxH", help="of a frame (default: the run's)")
    add_neuron_option(parser)
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> None:
    try:
        path = export(arguments.folder, arguments.file, arguments.size, neuron=arguments.neuron)
    except ModuleNotFoundError as error:
        raise ValueError(error) from error
    print(f"wrote {path} ({path.stat().st_size / 1e6:,.1f} MB)")
