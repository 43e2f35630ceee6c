"""Measuring every picture or sample of a source, on all cores."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from .._support.errors import DamagedFileError
from .._support.workers import Progress, map_in_order, worker_count
from ..datasets.samples import Samples
from ..odg.pixels import Picture
from ..odg.transform import ODG

Subject = Any  # whatever `Samples` takes
_CHUNK = 16


class Pictures(Samples):
    """The pictures of a source, and the ODG to use on them: the given one, or the source's own."""

    def __init__(self, source: Subject, odg: ODG | None) -> None:
        super().__init__(source, odg)
        if self.holds_events:
            raise ValueError("the source holds events, and this analysis needs the pictures")

    def __getitem__(self, index: Any) -> Picture:
        return self.picture(index)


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
