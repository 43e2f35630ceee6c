"""Whatever holds pictures or events, as one sequence of named frames."""

import os
from bisect import bisect_right
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import accumulate
from pathlib import Path
from typing import Any

import numpy as np

from ..odg.pixels import Picture
from ..odg.transform import ODG
from ..pictures.classes import class_names
from ..pictures.decoding import read_picture
from ..pictures.files import FileList, SourceFile
from ..storage.store import Store, read_sensor
from .opening import open_parts
from .picture_folder import PictureFolder
from .sample_names import SampleNames


class Samples(Sequence[tuple[str, np.ndarray]]):
    """(name, uint8 frames (T, 2, H, W)) of pictures or stored samples, which need no labels.

    Args:
        source: a picture or its file, a sample's `.npz`, a folder of either, a dataset or its
            folder, or a list of any of these.
        odg: an `ODG`, or some of its settings. It converts the pictures, and stored events must
            match it. By default, the source's own.
        split: only "train" or only "val" of a folder.
    """

    def __init__(
        self, source: Any, odg: ODG | Mapping[str, Any] | None = None, split: str | None = None
    ) -> None:
        self._parts: list[Any] = (
            source._parts if isinstance(source, Samples) else open_parts(source, split)
        )
        self._folder = Path(source).expanduser() if isinstance(source, str | os.PathLike) else None
        self._starts = [0, *accumulate(map(len, self._parts))]
        stored = {id(part.store): part for part in self._parts if isinstance(part, SampleNames)}
        self.holds_events = bool(stored)
        own = next((part.store.odg for part in stored.values()), getattr(source, "odg", ODG()))
        own = odg if isinstance(odg, ODG) else replace(own, **(odg or {}))
        self.odg: ODG = replace(own, output="frames")
        for part in stored.values():
            part.store.odg.check_settings(self.odg.settings, str(self._folder or part[0]))

    def __len__(self) -> int:
        return self._starts[-1]

    def __getitem__(self, index: Any) -> Any:
        stored = self.stored(index)
        return self.name(index), read_sensor(*stored) if stored else self.odg(self.picture(index))

    def name(self, index: int) -> str:
        """The sample's file, or its index if it has none."""
        part, position = self._locate(index)
        pictures = part.data if hasattr(part, "picture") else part
        if isinstance(pictures, PictureFolder):
            return pictures.name(position)
        item = part[position] if isinstance(part, Sequence) else None
        return item if isinstance(item, str) else getattr(item, "name", str(index))

    def title(self, index: int) -> str:
        """A stored sample's class, or the name of a picture's folder or else of its file."""
        if stored := self.stored(index):
            store, row = stored
            if store.labels[row] >= 0:
                return class_names([store.class_ids[store.labels[row]]])[0]
        path = Path(self.name(index))
        is_in_class = isinstance(self._locate(index)[0], FileList) and path.parent != self._folder
        return class_names([path.parent.name.removesuffix(".tar") if is_in_class else path.stem])[0]

    def picture(self, index: int) -> Picture | None:
        """The picture that ODG gets, or None for stored events."""
        part, position = self._locate(index)
        if isinstance(part, SampleNames):
            return None
        item = getattr(part, "picture", part.__getitem__)(position)  # an ODGDataset's, before ODG
        if isinstance(item, SourceFile):
            return item.picture()
        item = item[0] if isinstance(item, tuple) else item
        return read_picture(Path(item)) if isinstance(item, str | os.PathLike) else item

    def stored(self, index: int) -> tuple[Store, int] | None:
        """The store that holds a sample's events, and its row there."""
        part, position = self._locate(index)
        return (part.store, int(part.rows[position])) if isinstance(part, SampleNames) else None

    def _locate(self, index: int) -> tuple[Any, int]:
        index = range(len(self))[index]
        number = bisect_right(self._starts, index) - 1
        return self._parts[number], index - self._starts[number]
