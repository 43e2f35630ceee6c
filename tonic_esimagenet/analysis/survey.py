"""Measuring every picture or sample of a source, on all cores."""

import os
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from .._support.errors import DamagedFileError
from .._support.workers import Progress, map_in_order, worker_count
from ..odg.brightness import Picture
from ..odg.transform import ODG
from ..pictures.decoding import read_picture
from ..pictures.files import SourceFile
from ..pictures.layouts import all_pictures
from ..storage.locate import find_dataset

Subject = Any  # a path, or a sequence of pictures, of their paths, or of (picture, target)
_CHUNK = 16


class Pictures(Sequence[Picture]):
    """The pictures of a source, and the ODG to use on them: the given one, or the source's own."""

    def __init__(self, source: Subject, odg: ODG | None) -> None:
        self.odg = odg or getattr(source, "odg", None) or ODG()
        if holds_events(source):
            name = source if is_path(source) else type(source).__name__
            raise ValueError(f"{name} holds events, and this analysis needs the pictures")
        if is_path(source):
            source = [file for file, _ in all_pictures(Path(source).expanduser())]
        self._read = getattr(source, "picture", source.__getitem__)  # an ODGDataset's, before ODG
        self._length = len(source)

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, index: Any) -> Picture:
        item = self._read(index)
        if isinstance(item, SourceFile):
            return item.picture()
        item = item[0] if isinstance(item, tuple) else item
        return read_picture(item) if is_path(item) else item


def is_path(source: Subject) -> bool:
    return isinstance(source, str | os.PathLike)


def holds_events(source: Subject) -> bool:
    if is_path(source):
        return find_dataset(Path(source).expanduser()) is not None
    return hasattr(source, "stored")


def survey(
    measure: Callable[[int], Any],
    count: int,
    workers: int | None,
    progress: bool,
    failed: list[str],
) -> Iterator[Any]:
    """`measure(index)` for each index in order. Unreadable items are noted in `failed` instead."""
    chunks = [range(count)[start : start + _CHUNK] for start in range(0, count, _CHUNK)]
    workers, measured = min(worker_count(workers), len(chunks)), 0
    with Progress("measuring", count, progress, unit=" samples", leave=False) as bar:
        for results, errors in map_in_order(partial(_measure_chunk, measure), chunks, workers):
            yield from results
            measured += len(results)
            failed += errors
            bar.update(len(results) + len(errors))
    if not measured:
        raise ValueError(f"nothing to measure: {failed[0] if failed else 'the source is empty'}")


def _measure_chunk(measure: Callable[[int], Any], indices: range) -> tuple[list[Any], list[str]]:
    results, errors = [], []
    for index in indices:
        try:
            results.append(measure(index))
        except (DamagedFileError, OSError) as error:
            errors.append(str(error))
    return results, errors
