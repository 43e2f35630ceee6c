"""What can be wrong with a file, or with the machine."""

import errno
import re
from collections.abc import Iterator
from typing import NamedTuple

# torch has a class for this only on a GPU, and not for its libraries' allocations there.
_NO_MEMORY = re.compile(
    r"out of memory|not enough memory|(can't|cannot) allocate memory|bad.alloc|_ALLOC_FAILED", re.I
)


class DamagedFileError(ValueError):
    """A file does not hold what it should. The message names the file and the cause."""


class Skipped(NamedTuple):
    """A file that gave no sample: by a rule, or because it `failed` to be read."""

    source: str
    reason: str
    failed: bool


def causes(error: BaseException | None) -> Iterator[BaseException]:
    """An error, and then those that led to it."""
    seen = set()
    while error is not None and id(error) not in seen:
        yield error
        seen.add(id(error))
        error = error.__cause__ or error.__context__


def is_out_of_memory(error: BaseException) -> bool:
    """Whether Python, NumPy, the system or torch ran out of memory."""
    if isinstance(error, RuntimeError):
        return bool(_NO_MEMORY.search(str(error)))
    return isinstance(error, MemoryError) or getattr(error, "errno", None) == errno.ENOMEM


def is_full_disk(error: BaseException) -> bool:
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
