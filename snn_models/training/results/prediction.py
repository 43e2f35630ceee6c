"""What a trained network takes pictures and samples for."""

import os
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch

from tonic_esimagenet import ODG, Samples, as_frames

from ..data.inputs import Inputs, loader
from ..data.opening import odg_of
from ..process.hardware import connect
from ..process.progress import progress_bar
from .trial import (
    BATCH_SIZE,
    Network,
    answering,
    batch_rows,
    check_sensor,
    for_outputs,
    named_classes,
    odg_settings,
    open_network,
)

_UNREADABLE = -1


def predict(
    run: Network,
    source: Any,
    *,
    top: int = 5,
    neuron: str | None = None,
    odg: Mapping[str, Any] | None = None,
    batch_size: int = BATCH_SIZE,
    device: str | None = None,
    workers: int | None = None,
    progress: bool = True,
    on_error: Callable[[Exception], Any] | None = None,
) -> list[dict[str, Any]]:
    """For each sample, its `name`, its number of `events`, and the `top` likeliest `classes` with
    their `class_ids` and `probabilities`.

    Args:
        run, neuron, odg: as for `evaluate`. Pictures become events as they did in training.
        source: a picture, a picture's or a sample's file, a folder, frames (T, 2, H, W), or a list
            or a dataset of those.
        on_error: is given the error of each file that cannot be read, which is then left out.
    """
    if top < 1:
        raise ValueError(f"top is a whole number from 1, not {top}")
    model, known = open_network(run, neuron)
    settings = odg_settings(known, odg)
    axes = len(known["input_shape"]) if known["input_shape"] and not settings else 4
    samples = _open_source(source, settings, axes, forgives=on_error is not None)
    inputs = Inputs(samples, np.arange(len(samples)), known["reconstruction"])
    check_sensor(known, inputs[0][0].shape, samples.name(0))
    hardware, rows = connect(device), batch_rows(len(inputs), batch_size)
    batches = loader(inputs, rows, hardware.device, hardware.workers(workers))
    parts = []
    with answering(model, hardware) as network:
        shown = progress and hardware.leads and len(rows) > 1
        for batch in progress_bar(batches, "predicting", len(rows), False, disable=not shown):
            shares = network(batch.frames, batch.lengths).mean().softmax(1)
            ranked = shares.sort(dim=1, descending=True, stable=True)
            parts.append([batch.labels, *(values[:, :top].clone() for values in ranked)])
    named = named_classes(for_outputs(known, shares.shape[1]), shares.shape[1])
    columns = (torch.cat(column).tolist() for column in zip(*parts, strict=True))
    results = []
    for row, (events, probabilities, labels) in enumerate(zip(*columns, strict=True)):
        if on_error and events == _UNREADABLE:
            on_error(samples.error(row))
            continue
        if np.isnan(probabilities[0]):
            raise FloatingPointError(f"the network's logits for {samples.name(row)} are not finite")
        result = {"name": samples.name(row), "events": events}
        result |= {key: [names[label] for label in labels] for key, names in named.items()}
        results.append(result | {"probabilities": probabilities})
    return results


class _Source:
    """A dataset whose label is the sample's number of events. A file may be `_UNREADABLE`."""

    def __init__(self, items: Any, odg: ODG | None, forgives: bool) -> None:
        self.items, self.odg = items, odg
        self.forgives = forgives and isinstance(items, Samples)

    def __len__(self) -> int:
        return len(self.items)

    def __getitem__(self, row: int) -> tuple[Any, int]:
        try:
            frames = self._frames(row)
        except (OSError, ValueError):
            if not (self.forgives and self.odg):
                raise
            width, height, _ = self.odg.sensor_size
            return np.zeros((self.odg.steps, 2, height, width), np.uint8), _UNREADABLE
        if frames.dtype.names:  # `Inputs` says which transform raw events need
            return frames, len(frames)
        return frames, round(float(np.abs(frames).sum()))

    def name(self, row: int) -> str:
        return self.items.name(row) if isinstance(self.items, Samples) else str(row)

    def error(self, row: int) -> Exception:
        """Read again, as the error itself stayed in a worker."""
        try:
            self._frames(row)
        except (OSError, ValueError) as error:
            return error
        return ValueError(f"{self.name(row)} changed while it was read")

    def _frames(self, row: int) -> np.ndarray:
        item = self.items[row]
        sample = _without_label(item[1] if isinstance(self.items, Samples) else item)
        if isinstance(sample, torch.Tensor):
            sample = sample.detach().cpu().to_dense().float()
        return as_frames(sample, self.odg) if self.odg else np.asarray(sample)


def _open_source(source: Any, settings: dict[str, Any], axes: int, forgives: bool) -> _Source:
    if _is_sample(source, axes):
        source = source if source.ndim == axes + 1 else [source]
    is_listed = hasattr(source, "__len__") and not isinstance(source, str | os.PathLike)
    if is_listed and not len(source):
        raise ValueError("there is nothing to predict")
    if is_listed and _is_sample(_without_label(source[0]), axes):
        if made_by := odg_of(source):
            made_by.check_settings(settings, "the data")
        return _Source(source, ODG(**settings) if settings else made_by, forgives)
    samples = Samples(source, settings)
    if not (settings or samples.holds_events or hasattr(source, "odg")):
        raise ValueError(
            "the network did not learn from pictures, so nothing tells how to make their events: "
            "give it frames or, in Python, odg="
        )
    return _Source(samples, samples.odg, forgives)


def _without_label(item: Any) -> Any:
    return item[0] if isinstance(item, tuple) else item


def _is_sample(item: Any, axes: int) -> bool:
    """Events, or frames with so many axes. A picture has at most three, and ODG's frames four."""
    has_fields = isinstance(item, np.ndarray) and item.dtype.names is not None
    return has_fields or getattr(item, "ndim", 0) >= axes
