"""Files that appear whole or not at all."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from .errors import causes, is_full_disk

PARTIAL_SUFFIX = ".partial"


@contextmanager
def atomic_write(path: Path, *, sync: bool = True) -> Iterator[BinaryIO]:
    """Open a file that takes `path`'s place once the block ends without an error.

    With `sync` it also survives a power cut. The temporary name is fixed, so that a second
    attempt replaces whatever a killed one left behind.
    """
    partial = path.with_name(path.name + PARTIAL_SUFFIX)
    try:
        with partial.open("wb") as file:
            yield file
            if sync:
                file.flush()
                os.fsync(file.fileno())
        partial.replace(path)
    except BaseException as error:
        partial.unlink(missing_ok=True)
        # torch.save reports a full disk as a RuntimeError about positions.
        cause = next(filter(is_full_disk, causes(error)), error)
        if isinstance(cause, OSError) and cause.errno and cause.filename in (None, str(partial)):
            raise OSError(cause.errno, cause.strerror, str(path)) from error
        raise
