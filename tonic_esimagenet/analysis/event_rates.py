"""Event rates: events over steps × 2 polarities × pixels."""

from array import array
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from ..odg.pixel_kernels import count_changes
from ..odg.transform import ODG, quiet_levels
from ..storage.locate import dataset_folder, dataset_splits, open_store
from ..storage.store import Store, read_sensor
from .survey import Pictures, Subject, holds_events, is_path, survey

SWEEP_THRESHOLDS = tuple(hundredths / 100 for hundredths in range(10, 41))
_HISTOGRAM_BINS = 40


@dataclass(frozen=True)
class EventStatistics:
    """Each sample's event rates and, for pictures, the rate at every threshold.

    `on_rates` and `off_rates` count over the scaled picture, before the release's cut, if `basis`
    is "picture". Where the cut events are gone, it is "frames": they count over the sensor.
    """

    odg: ODG
    basis: str
    on_rates: np.ndarray
    off_rates: np.ndarray
    frame_rates: np.ndarray
    level_rates: np.ndarray | None  # (2, 256): the rate's mean and spread for each quiet level
    failed: list[str]

    @property
    def rates(self) -> np.ndarray:
        return (self.on_rates + self.off_rates) / 2

    def rate_at(self, threshold: float) -> tuple[float, float]:
        """The mean and standard deviation of the event rate at another threshold."""
        quiet = quiet_levels(ODG(threshold=threshold).threshold)
        mean, spread = self._levels()[:, quiet].tolist()
        return mean, spread

    def threshold_for(self, rate: float) -> float:
        """The threshold whose mean event rate is nearest to `rate`."""
        means = self._levels()[0]
        if not 0 < rate <= means[0]:
            raise ValueError(f"these pictures give rates from 0 to {means[0]:.4f}, not {rate}")
        # Half-way between two levels, so that rounding it does not change the events.
        return round((int(np.abs(means[:255] - rate).argmin()) + 0.5) / 255, 3)

    def histograms(self) -> dict[str, np.ndarray]:
        """Bin edges, and how many samples have their ON and their OFF rate in each bin."""
        top = max(self.on_rates.max(), self.off_rates.max()) or 1
        edges = np.linspace(0, top, _HISTOGRAM_BINS + 1)
        on, off = (np.histogram(rates, edges)[0] for rates in (self.on_rates, self.off_rates))
        return {"edges": edges, "on": on, "off": off}

    def summary(self) -> dict[str, Any]:
        """The figures as JSON values."""
        summary = {
            "samples": len(self.frame_rates),
            "threshold": float(self.odg.threshold),
            "basis": self.basis,
            "event_rate": float(self.rates.mean()),
            "event_rate_std": float(self.rates.std()),
            "on_rate": float(self.on_rates.mean()),
            "off_rate": float(self.off_rates.mean()),
            "frame_event_rate": float(self.frame_rates.mean()),
            "histograms": {name: values.tolist() for name, values in self.histograms().items()},
            "failed": self.failed,
        }
        if self.level_rates is not None:
            keys = ("threshold", "event_rate", "event_rate_std")
            rows = [(threshold, *self.rate_at(threshold)) for threshold in SWEEP_THRESHOLDS]
            summary["sweep"] = [dict(zip(keys, row, strict=True)) for row in rows]
        return summary

    def _levels(self) -> np.ndarray:
        if self.level_rates is None:
            raise ValueError("stored events have one threshold: trying others needs the pictures")
        return self.level_rates


def event_statistics(
    source: Subject, odg: ODG | None = None, *, workers: int | None = None, progress: bool = False
) -> EventStatistics:
    """Measure pictures under `odg`, or an event dataset as it is stored, in one pass."""
    failed: list[str] = []
    jobs: list[tuple[Any, int]]  # how to measure a sample, and how many there are
    if holds_events(source):
        parts = _stores(source)
        made_with = parts[0][0].odg
        if odg is not None:
            made_with.check_settings(odg.settings, str(source))
        odg, basis = made_with, "frames" if made_with.geometry.is_release else "picture"
        jobs = [(partial(_stored_rates, *part), len(part[1])) for part in parts]
    else:
        pictures = Pictures(source, odg)
        odg, basis = pictures.odg, "picture"
        jobs = [(partial(_picture_rates, pictures), len(pictures))]
    rates, sums = array("d"), np.zeros((2, 256))
    for sample_rates, by_level in chain(*(survey(*job, workers, progress, failed) for job in jobs)):
        rates.extend(sample_rates)
        if by_level is not None:
            sums += by_level, by_level**2
    on, off, in_frames = np.reshape(rates, (-1, 3)).T
    mean, mean_square = sums / len(on)
    levels = None if by_level is None else np.stack([mean, (mean_square - mean**2).clip(0) ** 0.5])
    return EventStatistics(odg, basis, on, off, in_frames, levels, failed)


def _stores(source: Subject) -> list[tuple[Store, Any]]:
    """Each store of an event dataset, with the rows of it that belong to the dataset."""
    if not is_path(source):
        return [(source.data.store, source.data.rows)]
    folder = dataset_folder(Path(source).expanduser())
    stores = [open_store(folder, split) for split in dataset_splits(folder)]
    if not stores:
        raise ValueError(f"{folder} has no samples")
    return [(store, range(len(store.labels))) for store in stores]


def _stored_rates(store: Store, rows: Any, index: int) -> tuple[tuple[float, ...], None]:
    row, geometry = int(rows[index]), store.odg.geometry
    height, width = store.scaled_size(row)
    frames = read_sensor(store, row)
    off, on = (sum(map(np.count_nonzero, frames[:, polarity])) for polarity in (0, 1))
    places = frames.size // 2 if geometry.is_release else len(frames) * height * width
    return (on / places, off / places, (on + off) / frames.size), None


def _picture_rates(pictures: Pictures, index: int) -> tuple[tuple[float, ...], np.ndarray]:
    odg = pictures.odg
    value = odg.brightness(pictures[index])
    shares = count_changes(value, odg.path_array) / (odg.steps * value.size)
    # For each quiet level, the share of changes beyond it.
    on, off = (np.append(side[:255].cumsum()[::-1], 0) for side in (shares[::-1], shares))
    frames, quiet = (
        odg.render(value, odg.geometry.sensor(*value.shape)),
        quiet_levels(odg.threshold),
    )
    return (on[quiet], off[quiet], np.count_nonzero(frames) / frames.size), (on + off) / 2
