"""ES-ImageNet, or any converted dataset, from disk."""

import hashlib
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from ..odg.events import Output, check_output, frames_to_events
from ..odg.geometry import Window
from ..pictures.classes import class_names, select_classes
from ..pictures.files import digest_files, file_on_disk
from ..storage.locate import dataset_folder, open_store
from ..storage.manifest import read_manifest
from ..storage.release import stored_events
from ..storage.store import Store, read_canvas, read_sensor
from .event_dataset import EventDataset, Transform
from .sample_names import SampleNames

_UNCENTRED = Window(0, 0, 256, 256)


class ESImageNet(EventDataset):
    """ES-ImageNet (Lin et al. 2021) as (events or frames, label) pairs.

    Args:
        root: the dataset's folder, its parent, or the root given to Tonic or SpikingJelly.
            Tonic's keyword `save_to` means the same.
        train: the training split, or else the validation split.
        transform, target_transform, transforms: applied in this order, to the sample, to the
            label, and to both.
        output: "events", or "frames" for uint8 (T, 2, H, W) with channel 1 = ON.
        download: fetch the release, about 100 GB, if `root` lacks the split.
        classes: keep only these, given by label, id or name, or the first so many. They are
            labelled from 0 in the order given.
        centred: False gives the stored coordinates on a 256×256 sensor, as SpikingJelly does.

    Attributes:
        classes, class_ids: each label's name, and its WordNet id or folder name.
        data, targets: each sample's file name and label.
        odg: the transform that gives the same samples, centred, from pictures.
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
        download: bool = False,
        classes: int | Iterable[int | str] | None = None,
        centred: bool = True,
        save_to: str | os.PathLike[str] | None = None,
    ) -> None:
        folders = [Path(folder).expanduser() for folder in (root, save_to) if folder is not None]
        if len(folders) != 1:
            raise TypeError("give the dataset's folder once, as root or as save_to")
        if isinstance(train, str):
            raise TypeError(f"train is True or False, not {train!r}")
        check_output(output)
        super().__init__(str(folders[0]), transform, target_transform, transforms)
        self.train = train
        self.output = output
        self.centred = centred
        split = "train" if train else "val"
        if download:
            from ..prepare.download import download as download_release

            download_release(folders[0], splits=[split])
        store = open_store(folders[0], split)
        self._folder = dataset_folder(folders[0]).absolute()
        self.odg = store.odg
        self.sensor_size = store.odg.sensor_size
        if not centred:
            _check_picture_sizes(store, "centred=False")
            if not store.odg.geometry.is_release:
                raise ValueError(f"centred=False needs the release's geometry, not {self.odg.size}")
            self.sensor_size = (_UNCENTRED.width, _UNCENTRED.height, 2)
        kept = select_classes(store.class_ids, classes)
        self.class_ids = [store.class_ids[label] for label in kept]
        self.classes = class_names(self.class_ids)
        new_labels = np.full(len(store.class_ids), -1, np.int64)
        new_labels[kept] = range(len(kept))
        rows = np.flatnonzero((new_labels >= 0)[store.labels]).astype(np.int32)
        if not len(rows):
            raise ValueError(f"the {split} split in {folders[0]} has no sample of these classes")
        self.data = SampleNames(store, rows)
        self.targets = new_labels[store.labels[rows]]

    def __len__(self) -> int:
        return len(self.data)

    def __getitem__(self, index: int) -> tuple[Any, Any]:
        store, row = self.data.store, int(self.data.rows[index])
        frames = read_sensor(store, row) if self.centred else store.read(row, _UNCENTRED)
        sample = frames if self.output == "frames" else frames_to_events(frames)
        return self._transformed(sample, int(self.targets[index]))

    def stored(self, index: int) -> dict[str, np.ndarray]:
        """A sample's `pos` and `neg` as the release has them, whatever the layout on disk."""
        _check_picture_sizes(self.data.store, "stored()")
        return stored_events(read_canvas(self.data.store, int(self.data.rows[index])))

    def digest(self) -> str:
        """Changes with any sample's name, label or events."""
        manifest = read_manifest(self._folder)
        if manifest and manifest.layout == "packed":  # an index holds each sample's checksum
            checksum = manifest.index_checksums["train" if self.train else "val"]
            chosen = self.data.rows.tobytes() + self.targets.tobytes()
            return hashlib.sha256(b"%d" % checksum + chosen).hexdigest()
        files = (file_on_disk(path, path.name) for path in map(Path, self.data))
        return digest_files(files, self.targets)


def _check_picture_sizes(store: Store, use: str) -> None:
    if not store.has_picture_sizes:
        raise ValueError(f"{use} needs the event release: the frame release is already centred")
