"""The `es-imagenet` command. Its modules only parse and print."""

from collections.abc import Sequence

from . import convert, download, entropy, fidelity, pack, show, stats, verify
from .runner import Parser, add_odg_options, odg_options, positive_int, sensor_sides

__all__ = ["Parser", "add_odg_options", "main", "odg_options", "positive_int", "sensor_sides"]

_SUBCOMMANDS = (download, convert, pack, verify, stats, entropy, fidelity, show)


def main(argv: Sequence[str] | None = None) -> int:
    parser = Parser(prog="es-imagenet", description="Get, make and look into ES-ImageNet datasets.")
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")
    for subcommand in _SUBCOMMANDS:
        subcommand.add_to(subparsers)
    return parser.run(argv)
