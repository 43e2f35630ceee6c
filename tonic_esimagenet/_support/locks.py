"""A lock file, which keeps a second process out of a folder."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from filelock import FileLock, Timeout


@contextmanager
def locked(path: Path, wait_seconds: float = 0) -> Iterator[None]:
    """Hold the lock file `path`, or raise `BlockingIOError`. A negative wait has no end."""
    with ExitStack() as held:
        try:
            held.enter_context(FileLock(path, timeout=wait_seconds))
        except (Timeout, FileNotFoundError):  # a holder may take the lock's folder with it
            raise BlockingIOError(
                f"another process is writing here, and holds {path}: wait for it, or stop it"
            ) from None
        except (OSError, NotImplementedError) as error:  # as on Lustre or NFS without locking
            cause = getattr(error, "strerror", None) or "the file system has no locks"
            raise OSError(
                getattr(error, "errno", None), f"cannot be locked ({cause})", str(path)
            ) from error
        yield
