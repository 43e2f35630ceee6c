"""Event rates: events over time steps × 2 polarities × pixels."""

from array import array
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from ..datasets.samples import Samples
from ..odg.pixel_kernels import count_changes
from ..odg.transform import ODG, quiet_levels
from ..storage.store import Store, read_sensor
from .survey import Subject, survey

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
    samples, failed = Samples(source, odg), list[str]()
    odg, rates, sums = samples.odg, array("d"), np.zeros((2, 256))
    basis = "frames" if samples.holds_events and odg.geometry.is_release else "picture"
    measure = partial(_rates, samples)
    for sample_rates, by_level in survey(measure, len(samples), workers, progress, failed):
        rates.extend(sample_rates)
        if by_level is not None:
            sums += by_level, by_level**2
    on, off, in_frames = np.reshape(rates, (-1, 3)).T
    mean, mean_square = sums / len(on)
    levels = None if by_level is None else np.stack([mean, (mean_square - mean**2).clip(0) ** 0.5])
    return EventStatistics(odg, basis, on, off, in_frames, levels, failed)


def _stored_rates(store: Store, row: int) -> tuple[tuple[float, ...], None]:
    geometry = store.odg.geometry
    height, width = store.scaled_size(row)
    frames = read_sensor(store, row)
    off, on = (sum(map(np.count_nonzero, frames[:, polarity])) for polarity in (0, 1))
    places = frames.size // 2 if geometry.is_release else len(frames) * height * width
    return (on / places, off / places, (on + off) / frames.size), None


def _rates(samples: Samples, index: int) -> tuple[tuple[float, ...], np.ndarray | None]:
    if stored := samples.stored(index):
        return _stored_rates(*stored)
    if samples.holds_events:
        raise ValueError("measure pictures and stored events apart: their rates differ in kind")
    odg = samples.odg
    value = odg.brightness(samples.picture(index))
    shares = count_changes(value, odg.path_array) / (odg.steps * value.size)
    # For each quiet level, the share of changes beyond it.
    on, off = (np.append(side[:255].cumsum()[::-1], 0) for side in (shares[::-1], shares))
    frames, quiet = (
        odg.render(value, odg.geometry.sensor(*value.shape)),
        quiet_levels(odg.threshold),
    )
    return (on[quiet], off[quiet], np.count_nonzero(frames) / frames.size), (on + off) / 2
