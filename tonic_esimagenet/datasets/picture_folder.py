"""Labelled pictures on disk as a dataset."""

import os
import pickle
from array import array
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from PIL import Image

from ..pictures.classes import class_names, select_classes
from ..pictures.layouts import Source


class PictureFolder:
    """The (PIL image, label) pairs of class folders, or of anything else that `convert` reads.

    Both splits number their classes alike. Class folders without splits are all training data.
    `classes` keeps a subset, as in `ESImageNet`.
    """

    def __init__(
        self,
        root: str | os.PathLike[str] | Source,
        train: bool = True,
        *,
        classes: int | Iterable[int | str] | None = None,
    ) -> None:
        source = root if isinstance(root, Source) else Source(Path(root).expanduser())
        self.root, split = source.path, "train" if train else "val"
        missing = FileNotFoundError(
            f"{self.root} has no {split} pictures in class folders, such as {split}/cat/001.jpg"
        )
        if split not in source.splits:
            raise missing
        kept = select_classes(source.class_ids, classes)
        self.class_ids = [source.class_ids[label] for label in kept]
        self.classes = class_names(self.class_ids)
        new_labels = {label: position for position, label in enumerate(kept)}
        # One buffer for all files, because forked workers would each copy a million objects.
        self._files, self._starts, labels = bytearray(), array("q", [0]), []
        for file, label in source.pictures(split):
            if label in new_labels:
                self._files += pickle.dumps(file)
                self._starts.append(len(self._files))
                labels.append(new_labels[label])
        if not labels:
            raise missing
        self.targets = np.array(labels, np.int64)

    def __len__(self) -> int:
        return len(self.targets)

    def __getitem__(self, index: int) -> tuple[Image.Image, int]:
        row = range(len(self))[index]
        file = pickle.loads(self._files[self._starts[row] : self._starts[row + 1]])
        return file.picture(), int(self.targets[row])
