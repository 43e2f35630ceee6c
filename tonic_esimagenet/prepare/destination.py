"""The folder that a dataset is made in: one job's own, and used by one process at a time."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .._support.atomic import PARTIAL_SUFFIX
from .._support.locks import locked
from ..storage.manifest import MANIFEST_NAME, Manifest, read_manifest, write_manifest

SCRATCH_NAME = ".es-imagenet-progress"
CHANGED = "from another source, or it has changed"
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
    scratch.mkdir(parents=True, exist_ok=True)
    with locked(scratch / "lock", _LOCK_WAIT_SECONDS):
        found = same_job(folder, job)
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


def same_job(folder: Path, job: Manifest) -> Manifest | None:
    """The manifest that an earlier run of `job` left, if any. Another job's is refused."""
    found = _earlier_job(folder)
    if found is None:
        return None
    before, now = ({"layout": m.layout, **m.odg.settings} for m in (found, job))
    if causes := [f"{key} {before[key]}, not {now[key]}" for key in now if before[key] != now[key]]:
        raise refusal(folder, f"with {'; '.join(causes)}")
    if (found.listing_digest, found.class_ids) != (job.listing_digest, job.class_ids):
        raise refusal(folder, CHANGED)
    return found


def refusal(folder: Path, how: str) -> FileExistsError:
    return FileExistsError(f"{folder} was made {how}: choose another folder, or delete this one")
