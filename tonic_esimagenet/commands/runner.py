"""What the two commands share: a mistake gets one line and an exit status, not a traceback."""

import argparse
import codecs
import io
import signal
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NoReturn

from .._support.errors import is_full_disk, is_out_of_memory

_PLAIN_SIGNS = str.maketrans("▁▂▃▄▅▆▇█−–", ".:-=+*#@--") | str.maketrans(
    {"±": "+/-", "×": "x", "→": "->", "≤": "<=", "≥": ">=", "µ": "u", "…": "..."}
)


class _Terminated(KeyboardInterrupt):
    """SIGTERM, as Slurm sends it. Whatever is saved or released on Ctrl-C is so now."""


class Parser(argparse.ArgumentParser):
    """Each subcommand sets `run`, a function of the arguments that may return an exit status."""

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message} (see --help)\n")

    def run(self, argv: Sequence[str] | None) -> int:
        codecs.register_error("plain-signs", _plain_signs)
        for stream in (sys.stdout, sys.stderr):
            if isinstance(stream, io.TextIOWrapper):
                stream.reconfigure(errors="plain-signs")
        arguments = self.parse_args(argv)
        try:
            with _interrupted_by_sigterm():
                return arguments.run(arguments) or 0
        except _Terminated:
            message, status = "terminated", 128 + signal.SIGTERM
        except KeyboardInterrupt:
            message, status = "interrupted", 128 + signal.SIGINT
        except Exception as error:
            if is_out_of_memory(error):
                message, status = _memory_advice(error, arguments), 1
            elif isinstance(error, OSError | ValueError | ArithmeticError):
                message, status = _one_line(error), 1
            else:
                raise
        print(f"{self.prog}: {message}", file=sys.stderr)
        return status


def _plain_signs(error: Any) -> tuple[str, int]:
    """Stand-ins for what an encoding lacks, such as that of a redirected stream on Windows."""
    text = error.object[error.start : error.end].translate(_PLAIN_SIGNS)
    return text.encode("ascii", "backslashreplace").decode(), error.end


@contextmanager
def _interrupted_by_sigterm() -> Iterator[None]:
    def interrupt(*_: Any) -> NoReturn:
        signal.signal(signal.SIGTERM, lambda *_: None)  # Slurm and torchrun may each send one
        raise _Terminated

    if threading.current_thread() is not threading.main_thread():  # which alone gets signals
        yield
        return
    before = signal.signal(signal.SIGTERM, interrupt)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)


def _memory_advice(error: Exception, arguments: argparse.Namespace) -> str:
    if type(error) is MemoryError and error.__cause__:  # raised by us, with its own remedy
        return _one_line(error)
    options = [f"--{name}" for name in ("batch_size", "size", "workers") if name in arguments]
    remedy = " or ".join(options).replace("_", "-")
    return f"out of memory: {f'lower {remedy}, or ' if options else ''}use a machine with more"


def _one_line(error: Exception) -> str:
    if isinstance(error, OSError) and error.strerror:
        remedy = ": make room or choose another disk, and run this again" * is_full_disk(error)
        return f"{f'{error.filename}: ' if error.filename else ''}{error.strerror}{remedy}"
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
