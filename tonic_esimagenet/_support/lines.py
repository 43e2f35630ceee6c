"""Lines of text, as people save them."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from .errors import DamagedFileError

_CHUNK_CHARACTERS = 1 << 20
# What Windows and spreadsheets make of the separators. Samples' names hold none of these.
_PLAIN = str.maketrans(',;"\\', "   /")


@contextmanager
def open_text(path: Path) -> Iterator[TextIO]:
    with path.open(encoding="utf-8-sig") as file:
        try:
            yield file
        except UnicodeDecodeError:
            raise DamagedFileError(f"{path}: not UTF-8 text; save it as UTF-8") from None


def read_lines(path: Path) -> Iterator[list[str]]:
    """A list's lines, some at a time, with white space for every kind of separator."""
    with open_text(path) as file:
        while text := file.read(_CHUNK_CHARACTERS) + file.readline(_CHUNK_CHARACTERS):
            yield text.translate(_PLAIN).removesuffix("\n").split("\n")
