"""From labelled pictures to an event dataset."""

import io
import os
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from .._support.errors import Skipped
from .._support.workers import worker_count
from ..odg.events import check_event_counts
from ..odg.transform import ODG
from ..pictures.decoding import read_picture
from ..pictures.files import readable_pictures
from ..pictures.layouts import Source
from ..storage.manifest import Layout, Manifest
from ..storage.store import Sample
from .chunks import Item
from .destination import check_destination
from .job import run_job
from .plan import Plan, open_plan

RELEASE_MIN_EVENTS = 1000
_MOST_TRIED, _CONVINCING_LEAD = 256, 6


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

    A finished one is checked against the pictures, and repaired if it is damaged.

    Args:
        source: labelled pictures, such as class folders, ImageNet's tars, WebDataset shards or
            parquet files.
        destination: a new or empty folder.
        odg: the size, threshold and path.
        packed: write the packed layout instead of the release's.
        val_labels: the label file of a flat validation folder or tar, if it is not found.
        workers: the number of processes; by default one for each core.

    Returns:
        The manifest. Its `skipped` lists every file that gave no sample, and its `failed` the
        unreadable pictures among them. `empty` counts the samples without events.
    """
    root, folder = Path(source).expanduser(), Path(destination).expanduser()
    workers = worker_count(workers)
    check_destination(root, folder)
    pictures = Source(root, None if val_labels is None else Path(val_labels).expanduser())
    origin = _Pictures(odg)
    with open_plan(pictures, progress) as plan:
        if not plan.total:
            raise FileNotFoundError(f"{root} has no pictures in class folders, such as cat/001.jpg")
        check_event_counts(origin.some_event_counts(plan), str(root))
        odg.check_range(readable_pictures(i.place for i in plan.spread(_MOST_TRIED)), str(root))
        layout: Layout = "packed" if packed else "npz"
        job = Manifest(layout, odg, pictures.class_ids, plan.digest, skipped=pictures.skipped)
        return run_job(
            folder, job, origin, plan.chunks, total=plan.total, workers=workers, progress=progress
        )


@dataclass
class _Pictures:
    odg: ODG
    # The content and brightness of the first few that were tried, which small jobs would feel.
    _tried: dict[str, tuple[bytes, np.ndarray]] = field(default_factory=dict)

    def read(self, split: str, item: Item) -> bytes | Skipped:
        try:
            return item.place.read()
        except (OSError, ValueError) as error:
            return _unreadable(item, error)

    def make(self, split: str, item: Item, content: bytes) -> Sample | Skipped:
        try:
            sample = self._sample(item, content)
        except (OSError, ValueError) as error:
            return _unreadable(item, error)
        if self.odg.geometry.is_release and np.count_nonzero(sample.frames) < RELEASE_MIN_EVENTS:
            return Skipped(item.source, f"under {RELEASE_MIN_EVENTS:,} events", failed=False)
        return sample

    def some_event_counts(self, plan: Plan) -> list[int]:
        """Of as many pictures as it takes to see that most give events."""
        counts: list[int] = []
        for item in plan.spread(_MOST_TRIED):
            with suppress(OSError, ValueError):  # its turn comes to be reported
                counts.append(int(np.count_nonzero(self._sample(item, item.place.read()).frames)))
            if len(counts) - 2 * counts.count(0) == _CONVINCING_LEAD:
                break
        return counts

    def _sample(self, item: Item, content: bytes) -> Sample:
        if (tried := self._tried.get(item.source)) and tried[0] == content:
            value = tried[1]
        else:
            value = self.odg.brightness(read_picture(io.BytesIO(content), item.source))
        if len(self._tried) < _CONVINCING_LEAD:
            self._tried[item.source] = content, value
        height, width = value.shape
        frames = self.odg.render(value, self.odg.geometry.canvas(height, width))
        return Sample(item.name, item.label, height, width, frames)


def _unreadable(item: Item, error: Exception) -> Skipped:
    reason = getattr(error, "strerror", None) or str(error).removeprefix(f"{item.source}: ")
    return Skipped(item.source, reason, failed=True)
