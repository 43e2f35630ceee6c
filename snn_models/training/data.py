"""From what a user calls DATA to batches of bytes."""

import math
import os
import zlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset

from tonic_esimagenet import ODG, as_frames, open_splits, reconstructions
from tonic_esimagenet.transforms.augment import (
    Augmentation,
    RandomFlip,
    RandomShift,
    RandomStepCrop,
    RandomStepSubset,
    ShuffleSteps,
    mirrored_steps,
)

from .recipe import Recipe

Data = str | os.PathLike[str] | Mapping[str, Any]
_SHIFT_SHARE = 1 / 28
_CROPPED_SHARE = 1 / 16
_FINGERPRINT_SAMPLES = 16


def open_data(data: Data, odg: Mapping[str, Any], classes: Any = None) -> dict[str, Any]:
    """The "train" and "val" datasets that `data` has. Pictures are converted with `ODG(**odg)`."""
    if not isinstance(data, Mapping):
        return open_splits(Path(data).expanduser(), odg, classes)
    if (
        not data
        or not set(data) <= {"train", "val"}
        or not all(hasattr(d, "odg") for d in data.values())
    ):
        raise ValueError(
            'data is a folder, or {"train": ..., "val": ...} of ESImageNet or ODGDataset'
        )
    return dict(data)


def describe(dataset: Any) -> dict[str, Any]:
    """What a network that learnt from this dataset expects of any other."""
    if not len(dataset.class_ids):
        raise ValueError("the pictures need a `classes` attribute that lists their classes' names")
    return {"odg": dataset.odg.settings, "class_ids": [str(name) for name in dataset.class_ids]}


def fingerprint(dataset: Any, *, with_frames: bool) -> str:
    """Tells datasets apart by their labels and a few samples, however they are stored."""
    checksum = zlib.crc32(np.asarray(dataset.targets, np.int64).tobytes())
    for row in spread_rows(len(dataset), _FINGERPRINT_SAMPLES if with_frames else 0).tolist():
        checksum = zlib.crc32(dataset[row][0].tobytes(), checksum)
    return f"{len(dataset)} samples, checksum {checksum:08x}"


def spread_rows(length: int, count: int) -> np.ndarray:
    """Up to `count` rows from all over a dataset."""
    return np.unique(np.linspace(0, length - 1, count).astype(int))


def augmentations(recipe: Recipe, odg: ODG) -> list[Augmentation]:
    width, height, _ = odg.sensor_size
    side = min(width, height)
    cropped = int(side * _CROPPED_SHARE)
    known = {
        # A path that cannot be mirrored would show the network moves that it never meets again.
        "flip": mirrored_steps(odg.positions) and RandomFlip(path=odg.positions),
        "shift": RandomShift(math.ceil(side * _SHIFT_SHARE)),
        "shuffle": ShuffleSteps(),
        "crop": RandomStepCrop((width - cropped, height - cropped)),
    }
    chosen: list[Augmentation] = [
        transform for name, transform in known.items() if name in recipe.augment and transform
    ]
    if recipe.train_steps:  # last, as a flip needs every step
        if recipe.train_steps > odg.steps:
            raise ValueError(f"train_steps is past the data's {odg.steps} time steps")
        chosen.append(RandomStepSubset(recipe.train_steps))
    return chosen


@dataclass(frozen=True)
class Inputs(Dataset):
    """Some rows of a dataset, as a network takes them.

    A sample's augmentation depends on the seed, the epoch and its row alone, so a run is the same
    with any number of workers or processes, and after an interruption.
    """

    dataset: Any
    rows: np.ndarray
    reconstruction: str | None  # for the 2D networks
    augmentations: Sequence[Augmentation] = field(default_factory=list)
    seed: int = 0
    epoch: int = 0

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: int) -> tuple[torch.Tensor, int]:
        row, odg = int(self.rows[index]), self.dataset.odg
        sample, label = self.dataset[row]
        sample = as_frames(sample, odg)
        if self.augmentations:
            rng = np.random.default_rng([self.seed, self.epoch, row])
            for augment in self.augmentations:
                sample = augment(sample, rng)
        if self.reconstruction:
            sample = reconstructions(odg)[self.reconstruction](sample)
            if sample.dtype == np.uint8:  # grey levels: centre them, as the padding is zero
                sample = (sample - np.uint8(128)).view(np.int8)
        return torch.from_numpy(sample), int(label)

    def split_off(self, share: float) -> tuple["Inputs", "Inputs"]:
        """The rest, and a random share that is the same in every run."""
        count = round(share * len(self))
        if not 0 < count < len(self):
            raise ValueError(f"cannot hold out a share of {share} from {len(self)} samples")
        rows = np.random.RandomState(0).permutation(self.rows)
        return replace(self, rows=np.sort(rows[count:])), replace(self, rows=np.sort(rows[:count]))


def loader(
    inputs: Inputs, batches: Iterable[Any], device: torch.device, workers: int
) -> DataLoader:
    return DataLoader(
        inputs,
        batch_sampler=batches,
        num_workers=workers,
        pin_memory=device.type == "cuda",
        generator=torch.Generator().manual_seed(inputs.seed + inputs.epoch),
    )
