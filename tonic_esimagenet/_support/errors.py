"""What can be wrong with a file."""

from typing import NamedTuple


class DamagedFileError(ValueError):
    """A file does not hold what it should. The message names the file and the cause."""


class Skipped(NamedTuple):
    """A file that gave no sample: by a rule, or because it `failed` to be read."""

    source: str
    reason: str
    failed: bool
