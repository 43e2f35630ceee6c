"""From labelled pictures to an event dataset."""

import hashlib
import os
import pickle
import re
import tempfile
import unicodedata
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import IO, NamedTuple

import deflate
import numpy as np

from .._support.errors import Skipped
from .._support.workers import Progress, worker_count
from ..odg.transform import ODG
from ..pictures.files import SourceFile
from ..pictures.layouts import Source
from ..storage.manifest import Manifest
from ..storage.store import Sample
from .destination import check_destination
from .job import Chunk, chunked, is_probed, run_job

RELEASE_MIN_EVENTS = 1000
_MAX_STEM_LENGTH = 100


class _Picture(NamedTuple):
    file: SourceFile
    label: int
    sample_name: str


def convert(
    source: str | os.PathLike[str],
    destination: str | os.PathLike[str],
    odg: ODG = ODG(),  # noqa: B008  It is immutable.
    *,
    packed: bool = False,
    val_labels: str | os.PathLike[str] | None = None,
    workers: int | None = None,
    progress: bool = True,
) -> Manifest:
    """Make an event dataset that `ESImageNet(destination)` opens, or finish an interrupted one.

    Args:
        source: class folders, with or without train/ and val/; or ImageNet's tars, Kaggle's
            layout or a flat validation folder.
        destination: a new or empty folder.
        odg: the size, threshold and path.
        packed: write the packed layout instead of the release's.
        val_labels: the label file of a flat validation folder or tar, if it is not found.
        workers: the number of processes; by default one for each core.

    Returns:
        The manifest. Its `skipped` lists every file that gave no sample, and its `failed` the
        unreadable pictures among them.
    """
    root, folder = Path(source).expanduser(), Path(destination).expanduser()
    workers = worker_count(workers)
    check_destination(root, folder)
    pictures = Source(root, None if val_labels is None else Path(val_labels).expanduser())
    # The plan waits in a file: listing is slow, and a million pictures would fill the memory.
    with tempfile.TemporaryFile() as plan:
        total, digest = _write_plan(pictures, plan, progress)
        if not total:
            raise FileNotFoundError(f"{root} has no pictures in class folders, such as cat/001.jpg")
        job = Manifest(
            "packed" if packed else "npz", odg, pictures.class_ids, digest, skipped=pictures.skipped
        )
        make, chunks = partial(_convert_picture, odg), _read_plan(plan)
        return run_job(folder, job, make, chunks, total=total, workers=workers, progress=progress)


def _convert_picture(odg: ODG, _split: str, picture: _Picture) -> Sample | Skipped:
    name = picture.file.name
    try:
        value = odg.brightness(picture.file.picture())
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", None) or str(error).removeprefix(f"{name}: ")
        return Skipped(name, reason, failed=True)
    height, width = value.shape
    frames = odg.render(value, odg.geometry.canvas(height, width))
    if odg.geometry.is_release and np.count_nonzero(frames) < RELEASE_MIN_EVENTS:
        return Skipped(name, f"under {RELEASE_MIN_EVENTS:,} events", failed=False)
    return Sample(picture.sample_name, picture.label, height, width, frames)


def _write_plan(source: Source, plan: IO[bytes], progress: bool) -> tuple[int, str]:
    """Write the chunks to `plan`. Gives the number of pictures, and a digest of the source."""
    digest, total = hashlib.sha256(), 0
    with Progress("listing", None, progress, unit=" pictures", leave=False) as bar:
        for split in source.splits:
            for chunk in chunked(split, _named(split, source.pictures(split))):
                pickle.dump(chunk, plan)
                for position, (file, label, _) in enumerate(chunk.items, total):
                    digest.update(ascii((split, file.name, file.size, label)).encode())
                    if is_probed(position):
                        with suppress(OSError, ValueError):  # its turn comes to be reported
                            digest.update(b"%d" % deflate.crc32(file.read()))
                total += len(chunk.items)
                bar.update(len(chunk.items))
    return total, digest.hexdigest()


def _read_plan(plan: IO[bytes]) -> Iterator[Chunk]:
    end = plan.tell()
    plan.seek(0)
    while plan.tell() < end:
        yield pickle.load(plan)  # our own, from a file that has no name


def _named(split: str, pictures: Iterable[tuple[SourceFile, int]]) -> Iterator[_Picture]:
    """Name each sample after its picture, in letters that every list reader and system takes."""
    taken: set[str] = set()
    last_folder = ""
    for position, (file, label) in enumerate(pictures):
        folder = f"class{label}/" if split == "train" else ""
        if folder != last_folder:
            taken, last_folder = set(), folder
        letters = unicodedata.normalize("NFKD", file.base_name.rpartition(".")[0])
        stem = re.sub(r"[^A-Za-z0-9_-]+", "_", re.sub("[\u0300-\u036f]", "", letters))
        stem = stem.strip("_-")[:_MAX_STEM_LENGTH] or "picture"
        while stem.lower() in taken:
            stem += f"_{position}"
        taken.add(stem.lower())
        yield _Picture(file, label, f"{folder}{stem}.npz")
