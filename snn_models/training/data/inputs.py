"""Any dataset's samples, as a network takes them."""

from collections.abc import Iterable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import Dataset, TensorDataset

from tonic_esimagenet import ODG, ESImageNet, ODGDataset, PictureFolder, as_frames, reconstructions

from ..process.randomness import seed_for, seeded
from ..process.termination import outlive_sigterm
from .loading import Loader
from .opening import as_label, odg_of, unwrap

_AFTER_ODG = ("transform", "target_transform", "transforms")


@dataclass(frozen=True)
class Inputs(Dataset):
    """Some rows of a dataset, as (frames, label).

    What is random in a sample, also in the dataset's own transforms, depends on the seed, the epoch
    and its row alone. So a run is the same with any number of workers or processes, and after an
    interruption.
    """

    dataset: Any
    rows: np.ndarray
    reconstruction: str | None = None  # for the 2D networks
    augmentations: Sequence[Any] = ()
    seed: int = 0
    epoch: int = 0
    view: Any = None  # the crop of a picture that `view_odg` gets
    view_odg: ODG | None = None
    with_colours: bool = False  # whether a sample's third part is what a teacher sees
    labels: np.ndarray | None = None  # for `rows`, in place of the dataset's

    def __post_init__(self) -> None:
        if self.reconstruction and not self.odg:
            raise ValueError(
                "a 2D network sees a picture that is reconstructed along ODG's path, so it needs "
                "an ESImageNet or an ODGDataset"
            )

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: int) -> tuple[Any, ...]:
        row = int(self.rows[index])
        is_random = self.view or self.augmentations
        rng = np.random.default_rng([self.seed, self.epoch, row]) if is_random else None
        sees_picture = self.view or self.with_colours
        frames, label, *colours = self._viewed(row, rng) if sees_picture else self.read(row)
        for augment in self.augmentations:
            frames = augment(frames, rng)
        if self.reconstruction and self.odg:
            frames = reconstructions(self.odg)[self.reconstruction](frames)
            if frames.dtype == np.uint8:  # grey levels: centre them, as the padding is zero
                frames = (frames - np.uint8(128)).view(np.int8)
        label = label if self.labels is None else int(self.labels[index])
        return torch.from_numpy(np.require(frames, requirements=["C", "W"])), label, *colours

    @cached_property
    def odg(self) -> ODG | None:
        return odg_of(self.dataset)

    def read(self, row: int) -> tuple[np.ndarray, int]:
        """The frames and label of one of the dataset's rows, with no augmentation of ours."""
        frames, label = self._read(row)
        if not frames.size or (frames.dtype == float and not frames.any()):
            # Without events, Tonic gives floats with height and width swapped, or no frames at all.
            usual = self._first_with_events
            length = len(frames) if frames.size and frames.ndim == usual.ndim else len(usual)
            frames = np.zeros((length, *usual.shape[1:]), usual.dtype)
        return frames, label

    def split_off(self, share: float) -> tuple["Inputs", "Inputs"]:
        """The rest, and a random share that is the same in every run."""
        count = round(share * len(self))
        if not 0 < count < len(self):
            raise ValueError(f"cannot hold out a share of {share} from {len(self)} samples")
        rows = np.random.RandomState(0).permutation(self.rows)
        return replace(self, rows=np.sort(rows[count:])), replace(self, rows=np.sort(rows[:count]))

    def _viewed(self, row: int, rng: np.random.Generator | None) -> tuple[Any, ...]:
        whole, rows = self._unwrapped
        odg = self.view_odg or whole.odg
        with self._own_randomness(row):
            picture, label = whole.picture(int(rows[row]))
        picture = self.view(picture, rng) if self.view else picture
        colours = [odg.colours(picture)] if self.with_colours else []
        return as_frames(odg(picture), odg), as_label(label), *colours

    def _read(self, row: int) -> tuple[np.ndarray, int]:
        with self._own_randomness(row):
            pair = self.dataset[row]
        if not isinstance(pair, tuple | list) or len(pair) != 2:
            raise ValueError(f"sample {row} is not a pair (frames, label)")
        return self._as_frames(pair[0], row), as_label(pair[1])

    def _as_frames(self, sample: Any, row: int) -> np.ndarray:
        if isinstance(sample, Tensor):
            sample = sample.detach().cpu().to_dense()
            sample = sample.float() if sample.dtype == torch.bfloat16 else sample
        frames = np.asarray(sample)
        if self.odg and frames.dtype.names:
            return as_frames(frames, self.odg)
        if frames.dtype.names and frames.size:
            raise ValueError(
                f"sample {row} is raw events, and a network takes frames: give the dataset "
                "transform=tonic.transforms.ToFrame(sensor_size=dataset.sensor_size, n_time_bins=8)"
            )
        if frames.size and (frames.dtype.kind not in "buif" or not hasattr(sample, "shape")):
            raise ValueError(
                f"sample {row} is a {type(sample).__name__}, not an array of frames. "
                "Pictures become frames in ODGDataset(pictures)"
            )
        return frames.astype(frames.dtype.newbyteorder("="), copy=False)  # which torch needs

    def _own_randomness(self, row: int) -> Any:
        return nullcontext() if self.is_fixed else seeded(seed_for(self.seed, self.epoch, row))

    @cached_property
    def is_fixed(self) -> bool:
        """Whether the dataset is known to give a sample in the same way every time."""
        whole = self._unwrapped[0]
        if self._has_any("image_transform", *_AFTER_ODG):
            return False
        source = whole.data if type(whole) is ODGDataset else whole
        return type(source) in (list, tuple, TensorDataset, ESImageNet, PictureFolder)

    @property
    def has_pictures(self) -> bool:
        """Whether a sample is just what ODG makes of a picture that can be had."""
        return type(self._unwrapped[0]) is ODGDataset and not self._has_any(*_AFTER_ODG)

    @property
    def is_plain_odg(self) -> bool:
        return bool(self.odg) and not self._has_any("image_transform", *_AFTER_ODG)

    def _has_any(self, *transforms: str) -> bool:
        return any(getattr(self._unwrapped[0], name, None) for name in transforms)

    @cached_property
    def _unwrapped(self) -> tuple[Any, np.ndarray]:
        return unwrap(self.dataset)

    @cached_property
    def _first_with_events(self) -> np.ndarray:
        for row in range(len(self.dataset)):
            if (frames := self._read(row)[0]).size and frames.any():
                return frames
        raise ValueError("no sample of the data holds any event")


def loader(inputs: Inputs, batches: Iterable[Any], device: torch.device, workers: int) -> Loader:
    """Batches of `frames` and `labels` on the device, with `lengths` where time steps differ."""
    return Loader(inputs, batches, device, workers, inputs.seed + inputs.epoch, outlive_sigterm)
