"""The `snn-models` command. Its modules only parse and print."""

from collections.abc import Sequence

from tonic_esimagenet.commands import Parser

from . import compare, cost, demo, evaluate, export, predict, train


def main(argv: Sequence[str] | None = None) -> int:
    parser = Parser(prog="snn-models", description="Train and measure the ES-ImageNet networks.")
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")
    for subcommand in (demo, train, evaluate, predict, compare, cost, export):
        subcommand.add_to(subparsers)
    return parser.run(argv)
