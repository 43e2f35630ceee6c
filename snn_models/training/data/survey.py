"""One look at a dataset before training: its labels, and digests that change when it does."""

import zlib
from dataclasses import dataclass
from typing import Any

import numpy as np
from torch.utils.data import TensorDataset

from tonic_esimagenet import ODGDataset

from .inputs import Inputs
from .opening import as_label, spread_rows, unwrap

_PROBED = 256  # of a dataset with a digest of its own
_PROBED_UNKNOWN = 512
_PROBED_TWICE = 24
_PROBED_IN_VERSION_1 = 16


@dataclass(frozen=True)
class Survey:
    """`content` is None where the samples are random in a way that no seed repeats."""

    labels: np.ndarray
    event_counts: list[int]  # of some samples from all over the data
    summary: str
    content: str | None


def survey(inputs: Inputs, is_folder: bool) -> Survey:
    whole, rows = unwrap(inputs.dataset)
    source = whole.data if isinstance(whole, ODGDataset) else whole
    digest = source.digest() if hasattr(source, "digest") else ""
    labels = _listed_labels(whole)
    labels = None if labels is None else labels[rows]
    probed = spread_rows(len(rows), _PROBED if digest else _PROBED_UNKNOWN)
    if labels is None or type(source) in (list, tuple, TensorDataset):
        probed = np.arange(len(rows))
    found = _read(inputs, probed)
    if labels is not None and (labels[probed] != found[:, 0]).any():  # not the labels it gives
        labels, found = None, _read(inputs, probed := np.arange(len(rows)))
    labels = found[:, 0] if labels is None else labels
    again = spread_rows(len(probed), 0 if inputs.is_fixed else _PROBED_TWICE)
    repeats = np.array_equal(_read(inputs, probed[again]), found[again])
    facts = [digest.encode(), rows.tobytes(), labels.tobytes()]
    if repeats and not (digest and inputs.is_fixed):
        facts.append(found.tobytes())
    content = f"{zlib.crc32(b''.join(facts)):08x}" if repeats or digest else None
    return Survey(labels, found[:, 1].tolist(), _summary(inputs.dataset, is_folder), content)


def _read(inputs: Inputs, rows: np.ndarray) -> np.ndarray:
    """Each sample's label, number of events, and checksum."""
    found = np.zeros((len(rows), 3), np.int64)
    for place, row in enumerate(rows.tolist()):
        frames, label = inputs.read(row)
        found[place] = label, np.count_nonzero(frames), zlib.crc32(frames.tobytes())
    return found


def _listed_labels(dataset: Any) -> np.ndarray | None:
    """The labels by the dataset's `targets`, which spares reading every sample."""
    targets = getattr(dataset, "targets", None)
    if not hasattr(targets, "__len__") or len(targets) != len(dataset):  # type: ignore[arg-type]
        return None
    labels = np.asarray(targets)
    if labels.ndim != 1 or labels.dtype.kind not in "iuU":
        return None
    if relabel := getattr(dataset, "target_transform", None):
        values, places = np.unique(labels, return_inverse=True)
        labels = np.array([as_label(relabel(value)) for value in values.tolist()])[places]
    return labels.astype(np.int64) if labels.dtype.kind in "iu" else None


def _summary(dataset: Any, is_folder: bool) -> str:
    """All that checkpoint version 1 knows of its data, so this must stay as it is."""
    targets = np.asarray(getattr(dataset, "targets", ()) if hasattr(dataset, "odg") else ())
    checksum = zlib.crc32(targets.astype(np.int64).tobytes() if targets.dtype.kind in "iu" else b"")
    for row in spread_rows(len(dataset), _PROBED_IN_VERSION_1 if is_folder else 0).tolist():
        checksum = zlib.crc32(dataset[row][0].tobytes(), checksum)
    return f"{len(dataset)} samples, checksum {checksum:08x}"
