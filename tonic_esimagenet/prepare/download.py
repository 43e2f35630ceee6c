"""From nothing, or from some volumes, to the unpacked release."""

import errno
import os
import shutil
import sys
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from .._support.errors import DamagedFileError
from .._support.locks import locked
from .._support.workers import Progress
from ..storage.locate import (
    RELEASE_FOLDER,
    dataset_folder,
    dataset_splits,
    find_dataset,
    open_store,
)
from ..storage.manifest import MANIFEST_NAME
from ..storage.release import label_list_path
from ..storage.store import SPLITS
from . import archive
from .extractors import extract, working_extractors
from .transfer import Fetcher, bytes_held, md5_mismatch

_STAGING_NAME = ".es-imagenet-unpacking"
_FULL_BYTES = 1 << 20


def download(
    root: str | os.PathLike[str],
    *,
    splits: Sequence[str] = SPLITS,
    mirror: str | None = None,
    extractor: str | None = None,
    progress: bool = True,
) -> Path:
    """Fetch the release (about 100 GB) into `root` and unpack it. Gives the dataset's folder.

    Args:
        root: where it goes. Volumes that are already there or in `root/download` are used.
        splits: if `root` has these, nothing is done. The archive itself always holds both.
        mirror: the address of a folder with the same volumes, in place of the authors' server.
        extractor: "unrar", "unar", "bsdtar", "7z" or "7zz"; by default each one in turn.
    """
    root = Path(root).expanduser()
    folder, wanted = _still_wanted(root, splits)
    if not wanted:
        return folder
    extractors = working_extractors(extractor)
    if "val" not in dataset_splits(folder) and (progress or "train" not in splits):
        Progress.write(
            "The release is 103 GB, and cannot be fetched in part. For the validation split alone "
            f"(4 GB), stop this, get {archive.VALIDATION_URL} and put its val/ and vallabel.txt "
            f"in {root}",
            sys.stderr,
        )
    root.mkdir(parents=True, exist_ok=True)
    lock, staging = root / ".es-imagenet-download.lock", root / _STAGING_NAME
    with ExitStack() as held:
        try:
            held.enter_context(locked(lock))
        except BlockingIOError:  # every rank of a training run may ask
            if progress:
                Progress.write(f"Waiting for the download that holds {lock}", sys.stderr)
            held.enter_context(locked(lock, -1))
        folder, wanted = _still_wanted(root, splits)
        if wanted:
            shutil.rmtree(staging, ignore_errors=True)  # of an interrupted run
            _unpack(extractors, _gather_volumes(root, mirror, progress), folder, staging, progress)
    return folder


def _still_wanted(root: Path, splits: Sequence[str]) -> tuple[Path, bool]:
    """The dataset's folder, and whether it lacks any of `splits`."""
    folder = find_dataset(root) or root / RELEASE_FOLDER
    held = dataset_splits(folder)
    is_release = not (folder / MANIFEST_NAME).exists() and all(
        label_list_path(folder, split).exists() for split in held
    )
    if not is_release:
        if set(splits) <= set(held):
            return folder, False
        raise FileExistsError(f"{folder} holds another dataset: download to another folder")
    if all(split in held and (folder / split).is_dir() for split in splits):
        return folder, False
    for split in SPLITS:
        if split not in held and (folder / split).exists():
            raise FileExistsError(
                f"{folder / split} has no {split}label.txt and may be half unpacked: move it away"
            )
    return folder, True


def _gather_volumes(root: Path, mirror: str | None, progress: bool) -> list[Path]:
    """All volumes, checked and side by side."""
    release = archive.RELEASE
    places = (root / "download", root)  # the first is also SpikingJelly's
    placed = {n: p / n for p in reversed(places) for n in release.md5_sums if (p / n).is_file()}
    folder = places[0] if places[0].is_dir() or not placed else root
    missing = [name for name in release.md5_sums if name not in placed]
    to_fetch = release.download_bytes * len(missing) // len(release.md5_sums)
    _check_space(
        root, release.unpacked_bytes + to_fetch - sum(bytes_held(folder / n) for n in missing)
    )
    folder.mkdir(exist_ok=True)
    with Progress("checking", len(placed), progress and bool(placed), unit=" volumes") as bar:
        for name, path in placed.items():
            if mismatch := md5_mismatch(path, release.md5_sums[name]):
                raise DamagedFileError(f"{path}: {mismatch}. Delete it to have it downloaded")
            path.replace(folder / name)
            bar.update()
    fetcher = Fetcher(progress)
    for name in missing:
        url = f"{mirror.rstrip('/')}/{name}" if mirror else release.url.format(name=name)
        fetcher.fetch(url, folder / name, release.md5_sums[name])
    return [folder / name for name in release.md5_sums]


def _check_space(root: Path, needed: int) -> None:
    free = shutil.disk_usage(root).free
    if free < needed:
        cause = f"the release needs {needed / 1e9:,.1f} GB more, and {free / 1e9:,.1f} GB are free"
        raise OSError(errno.ENOSPC, cause, str(root))


def _unpack(
    extractors: list[str], volumes: list[Path], folder: Path, staging: Path, progress: bool
) -> None:
    """Each extractor fails on some kinds of RAR, and none says so beforehand."""
    failures = []
    for extractor in extractors:
        if progress:
            Progress.write(f"Unpacking with {extractor}", sys.stderr)
        staging.mkdir()
        try:
            extract(extractor, volumes, staging)
            return _move_in(_whole_release(staging), folder)
        except (ChildProcessError, DamagedFileError) as error:
            _check_space(staging, _FULL_BYTES)  # then no other would do better
            failures.append(f"{extractor} ({error})")
        finally:
            shutil.rmtree(staging, ignore_errors=True)
    raise ChildProcessError(
        f"could not unpack {volumes[0]} with {' or '.join(failures)}. The volumes are kept: "
        "install another extractor, best unrar from rarlab.com, and run this again"
    )


def _whole_release(staging: Path) -> Path:
    """The unpacked folder. An extractor may stop at a volume's end and still report success."""
    try:
        for split in SPLITS:
            store = open_store(staging, split)
            for index in range(len(store.labels)):
                Path(store.name(index)).stat()
    except FileNotFoundError as error:
        raise DamagedFileError(f"it left part of the release out: {error}") from error
    return dataset_folder(staging)


def _move_in(unpacked: Path, folder: Path) -> None:
    """Put the release in place, around whatever split the user already has."""
    if not folder.exists():
        unpacked.replace(folder)
        return
    # A list goes first: without its folder a split does not open, and the next run completes it.
    for split in SPLITS:
        for part in (label_list_path(unpacked, split), unpacked / split):
            if not (folder / part.name).exists():
                part.replace(folder / part.name)
