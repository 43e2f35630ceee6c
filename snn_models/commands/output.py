"""What the subcommands that give results share."""

import argparse
from pathlib import Path
from typing import Any

from tonic_esimagenet.commands import positive_int

from .options import add_hardware_options, add_neuron_option

ENERGIES = ("addition_pj", "multiplication_pj")
_FIGURE_SUFFIXES = ("", ".png", ".pdf", ".svg", ".eps", ".jpg", ".jpeg", ".tif", ".tiff", ".webp")


def add_network_arguments(parser: Any) -> None:
    """A trained network, and how to run it."""
    add = parser.add_argument
    add("folder", type=Path, metavar="RUN", help="a run's folder, an exported or an authors' file")
    add("--json", action="store_true", help="print the result as JSON")
    add("--batch-size", type=positive_int, metavar="N", help="default: 32")
    add_neuron_option(parser)
    add_hardware_options(parser)


def add_energy_options(parser: Any) -> None:
    add = parser.add_argument_group("the energy of one operation, in picojoules").add_argument
    add("--addition-pj", type=float, metavar="PJ", help="default: 1.273")
    add("--multiplication-pj", type=float, metavar="PJ", help="default: 3.483")


def add_plot_option(parser: Any, what: str) -> None:
    text = f"also draw {what}, as PNG, SVG or PDF"
    parser.add_argument("--plot", type=_figure_file, metavar="FILE", help=text)


def _figure_file(text: str) -> Path:
    """Checked before the work, which may take an hour."""
    path = Path(text).expanduser()
    if path.suffix.lower() not in _FIGURE_SUFFIXES or path.is_dir():
        raise argparse.ArgumentTypeError(f"expected a .png, .svg or .pdf file, not {text!r}")
    if not path.parent.is_dir():
        raise argparse.ArgumentTypeError(f"there is no folder {path.parent}")
    return path
