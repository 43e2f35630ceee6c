"""The Tonic datasets: ES-ImageNet from disk, and any pictures through ODG."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tonic
from PIL import Image, ImageOps

from .classes import class_names
from .events import EVENT_DTYPE, Output, check_output, frames_to_events
from .odg import ODG
from .storage.locate import open_store
from .storage.store import Store

Transform = Callable[..., Any] | None


class _EventDataset(tonic.Dataset):
    dtype = EVENT_DTYPE
    ordering = EVENT_DTYPE.names

    def _transformed(self, sample: np.ndarray, target: Any) -> tuple[Any, Any]:
        if self.transform is not None:
            sample = self.transform(sample)
        if self.target_transform is not None:
            target = self.target_transform(target)
        if self.transforms is not None:
            sample, target = self.transforms(sample, target)
        return sample, target


class SampleNames(Sequence[str]):
    """The names of some of a store's samples. A slice or an index array selects, as in NumPy."""

    def __init__(self, store: Store, rows: np.ndarray) -> None:
        self.store = store
        self.rows = rows

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: Any) -> Any:
        rows = self.rows[index]
        return SampleNames(self.store, rows) if rows.ndim else self.store.name(int(rows))


class ESImageNet(_EventDataset):
    """ES-ImageNet (Lin et al. 2021) as (events or frames, label) pairs.

    Args:
        root: the dataset's folder, its parent, or the root given to Tonic or SpikingJelly.
            Tonic's keyword `save_to` means the same.
        train: the training split, or else the validation split.
        transform, target_transform, transforms: applied in this order, to the sample, to the
            label, and to both.
        output: "events", or "frames" for uint8 (T, 2, H, W) with channel 1 = ON.

    Attributes:
        classes, class_ids: each label's name, and its WordNet id or folder name.
        data, targets: each sample's file name and label.
        odg: the transform that gives the same samples from pictures.
    """

    sensor_size = (224, 224, 2)

    def __init__(
        self,
        root: str | os.PathLike[str] | None = None,
        train: bool = True,
        transform: Transform = None,
        target_transform: Transform = None,
        transforms: Transform = None,
        *,
        output: Output = "events",
        save_to: str | os.PathLike[str] | None = None,
    ) -> None:
        folders = [Path(folder).expanduser() for folder in (root, save_to) if folder is not None]
        if len(folders) != 1:
            raise TypeError("give the dataset's folder once, as root or as save_to")
        check_output(output)
        super().__init__(str(folders[0]), transform, target_transform, transforms)
        self.train = train
        self.output = output
        store = open_store(folders[0], "train" if train else "val")
        self.odg = store.odg
        self.sensor_size = store.odg.sensor_size
        self.class_ids = store.class_ids
        self.classes = class_names(store.class_ids)
        self.data = SampleNames(store, np.arange(len(store.labels), dtype=np.int32))
        self.targets = store.labels.astype(np.int64)

    def __len__(self) -> int:
        return len(self.data)

    def __getitem__(self, index: int) -> tuple[Any, Any]:
        store, row = self.data.store, int(self.data.rows[index])
        frames = store.read(row, self.odg.geometry.sensor(*store.scaled_size(row)))
        sample = frames if self.output == "frames" else frames_to_events(frames)
        return self._transformed(sample, int(self.targets[index]))


class ODGDataset(_EventDataset):
    """Any dataset of (picture, target) as a Tonic dataset, converted as it is read.

    Args:
        pictures: anything with a length that gives (picture, target) for an index.
        odg: the conversion. Its `output` decides between events and frames.
        image_transform: applied to the upright picture before ODG, for augmentation.
        transform, target_transform, transforms: as in `ESImageNet`.
    """

    def __init__(
        self,
        pictures: Any,
        odg: ODG = ODG(),  # noqa: B008  It is immutable.
        *,
        image_transform: Transform = None,
        transform: Transform = None,
        target_transform: Transform = None,
        transforms: Transform = None,
    ) -> None:
        super().__init__("", transform, target_transform, transforms)
        self.odg = odg
        self.image_transform = image_transform
        self.sensor_size = odg.sensor_size
        self.data = pictures
        self.targets = getattr(pictures, "targets", [])
        self.classes = getattr(pictures, "classes", [])
        self.class_ids = getattr(pictures, "class_ids", self.classes)

    def __len__(self) -> int:
        return len(self.data)

    def __getitem__(self, index: int) -> tuple[Any, Any]:
        picture, target = self.data[index]
        if self.image_transform is not None:
            if isinstance(picture, Image.Image):
                picture = ImageOps.exif_transpose(picture)  # a tensor would lose the orientation
            picture = self.image_transform(picture)
        return self._transformed(self.odg(picture), target)
