"""Options that several subcommands take."""

import argparse
import os
from typing import Any


def count(text: str) -> int:
    if not text.strip().isdecimal():
        raise argparse.ArgumentTypeError(f"expected a whole number from 0, not {text!r}")
    return int(text)


def add_hardware_options(parser: Any) -> None:
    parser.add_argument("--device", help="such as cpu or cuda:1 (default: a GPU if there is one)")
    parser.add_argument("--workers", type=count, metavar="N", help="data-loading processes")


def add_neuron_option(parser: Any) -> None:
    parser.add_argument(
        "--neuron", choices=("lif", "liaf"), help="for an authors' file under another name"
    )


def given(arguments: argparse.Namespace, *names: str) -> dict[str, Any]:
    """The named options that the user gave, so that defaults stand in the library alone."""
    return {name: value for name in names if (value := getattr(arguments, name)) is not None}


def is_first_process() -> bool:
    return os.environ.get("RANK", "0") == "0"
