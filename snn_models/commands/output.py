"""What the subcommands that write results share."""

import argparse
from pathlib import Path
from typing import Any

from tonic_esimagenet import atomic_write

_FIGURE_SUFFIXES = ("", ".png", ".pdf", ".svg", ".eps", ".jpg", ".jpeg", ".tif", ".tiff", ".webp")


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


def write_text(path: Path, text: str) -> None:
    with atomic_write(path.expanduser()) as file:
        file.write(text.encode())
