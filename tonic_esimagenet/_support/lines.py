"""Lines of text, as people save them."""

from collections.abc import Iterator
from pathlib import Path

from .errors import DamagedFileError

_CHUNK_CHARACTERS = 1 << 20
# What Windows and spreadsheets make of the separators. Names hold none of these characters.
_PLAIN = str.maketrans(',;"\\', "   /")


def read_lines(path: Path) -> Iterator[list[str]]:
    """A list's lines, some at a time, with white space for every kind of separator."""
    with path.open(encoding="utf-8-sig") as file:
        try:
            while text := file.read(_CHUNK_CHARACTERS) + file.readline(_CHUNK_CHARACTERS):
                yield text.translate(_PLAIN).removesuffix("\n").split("\n")
        except UnicodeDecodeError:
            raise DamagedFileError(f"{path}: not UTF-8 text; save it as UTF-8") from None
