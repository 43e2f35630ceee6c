"""What the two commands share: a mistake gets one line and an exit status, not a traceback."""

import argparse
import sys
from collections.abc import Sequence
from typing import Any, NoReturn


class Parser(argparse.ArgumentParser):
    """Each subcommand sets `run`, a function of the arguments that may return an exit status."""

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message} (see --help)\n")

    def run(self, argv: Sequence[str] | None) -> int:
        arguments = self.parse_args(argv)
        try:
            return arguments.run(arguments) or 0
        except (OSError, ValueError, ArithmeticError) as error:
            print(f"{self.prog}: {_one_line(error)}", file=sys.stderr)
            return 1
        except KeyboardInterrupt:
            print(f"{self.prog}: interrupted", file=sys.stderr)
            return 130


def _one_line(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename and error.strerror:
        return f"{error.filename}: {error.strerror}"
    if "Original Traceback" in str(error):  # as a DataLoader hands on a worker's error
        return str(error).strip().splitlines()[-1].split(": ", 1)[-1]
    return " ".join(str(error).split("\n"))


def positive_int(text: str) -> int:
    if not text.strip().isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"expected a whole number from 1, not {text!r}")
    return int(text)


def add_odg_options(parser: Any) -> None:
    parser.add_argument(
        "--size",
        type=sensor_sides,
        metavar="N|WxH",
        help="sensor size (default: the release's geometry)",
    )
    parser.add_argument("--threshold", type=float, help="brightness change to pass (default: 0.18)")
    parser.add_argument(
        "--path", type=_path, help='odg (default), rcls, saccade, or positions: "0,0 0,1 1,1"'
    )


def odg_options(arguments: argparse.Namespace) -> dict[str, Any]:
    """The keywords for `ODG` that were given on the command line."""
    given = {name: getattr(arguments, name) for name in ("size", "threshold", "path")}
    return {name: value for name, value in given.items() if value is not None}


def sensor_sides(text: str) -> int | tuple[int, ...]:
    sides = tuple(map(positive_int, text.lower().replace("×", "x").replace(",", "x").split("x")))
    return sides[0] if len(sides) == 1 else sides


def _path(text: str) -> str | list[tuple[int, int]]:
    if text.isalpha():
        return text
    try:
        numbers = list(map(int, text.translate(str.maketrans("[](),;", "      ")).split()))
        return list(zip(numbers[::2], numbers[1::2], strict=True))
    except ValueError:
        raise argparse.ArgumentTypeError(
            f'expected a name or row,column pairs such as "0,0 0,1 1,1", not {text!r}'
        ) from None
