"""The folder that a dataset is made in: one job's own, and used by one process at a time."""

import os
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from .._support.atomic import PARTIAL_SUFFIX
from ..storage.manifest import MANIFEST_NAME, Manifest, read_manifest, write_manifest

SCRATCH_NAME = ".es-imagenet-progress"
_HARMLESS = {SCRATCH_NAME, MANIFEST_NAME + PARTIAL_SUFFIX, ".DS_Store", "Thumbs.db", "lost+found"}
_LOCK_WAIT_SECONDS = 2  # for the workers of a killed run to end


def check_destination(source: Path, folder: Path) -> None:
    """Refuse what can be refused before the source, which may take minutes, is listed."""
    if folder.resolve().is_relative_to(source.resolve()):
        raise ValueError(f"{folder} lies inside the source {source}: choose a folder outside it")
    _earlier_job(folder)


@contextmanager
def claim(folder: Path, job: Manifest) -> Iterator[Manifest]:
    """Hold `folder` for `job`, and give its manifest there: new, half made or finished."""
    scratch = folder / SCRATCH_NAME
    with ExitStack() as held:
        if not ((found := _same_job(folder, job)) and found.finished):
            scratch.mkdir(parents=True, exist_ok=True)
            try:
                held.enter_context(FileLock(scratch / "lock", timeout=_LOCK_WAIT_SECONDS))
            except (Timeout, FileNotFoundError):  # the lock goes when its holder finishes
                raise BlockingIOError(f"another process is writing to {folder}") from None
            found = _same_job(folder, job)  # again: another process may have come first
        if found is None:
            for record in scratch.glob("*.json"):  # of a job whose manifest was deleted
                record.unlink()
            write_manifest(folder, job)
        yield found or job
    shutil.rmtree(scratch, ignore_errors=True)


def _earlier_job(folder: Path) -> Manifest | None:
    names = set(os.listdir(folder)) if folder.exists() else set()  # noqa: PTH208
    if MANIFEST_NAME not in names and (others := names - _HARMLESS):
        raise FileExistsError(
            f"{folder} holds other files, such as {min(others)}: choose an empty or new folder"
        )
    return read_manifest(folder)


def _same_job(folder: Path, job: Manifest) -> Manifest | None:
    found = _earlier_job(folder)
    if found is None:
        return None
    before, now = ({"layout": m.layout, **m.odg.settings} for m in (found, job))
    causes = [f"{key} {before[key]}, not {now[key]}" for key in now if before[key] != now[key]]
    if causes or (found.source, found.class_ids) != (job.source, job.class_ids):
        how = f"with {'; '.join(causes)}" if causes else "from another source, or it has changed"
        raise FileExistsError(f"{folder} was made {how}: choose another folder, or delete this one")
    return found
