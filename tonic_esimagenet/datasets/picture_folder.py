"""Labelled pictures on disk as a dataset."""

import os
from array import array
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
from PIL import Image

from ..pictures.classes import class_names, select_classes
from ..pictures.files import FileList, digest_files, readable_pictures
from ..pictures.layouts import Source


class PictureFolder:
    """The (PIL image, label) pairs of class folders, or of another layout that `convert` reads.

    Both splits number their classes alike. Class folders without splits are all training data.
    `classes` keeps a subset, as in `ESImageNet`.

    Attributes:
        classes, class_ids, targets: as in `ESImageNet`.
        left_out: each file or folder that gives no picture, with the reason.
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
        kept = select_classes(source.class_ids, classes) if source.class_ids else []
        self.class_ids = [source.class_ids[label] for label in kept]
        self.classes = class_names(self.class_ids)
        new_labels = {label: position for position, label in enumerate(kept)} | {-1: -1}
        self._files, labels = FileList(), array("q")
        for file, label in source.pictures(split):
            if label in new_labels:
                file.check_random_access()
                self._files.append(file)
                labels.append(new_labels[label])
        if not labels:
            raise missing
        self.targets = np.array(labels, np.int64)
        self.left_out, source.skipped = source.skipped, []  # so that no entry is in both splits

    def __len__(self) -> int:
        return len(self.targets)

    def __getitem__(self, index: int) -> tuple[Image.Image, int]:
        return self._files[index].picture(), int(self.targets[index])

    def name(self, index: int) -> str:
        """A picture's path within the source."""
        return self._files[index].name

    def spread(self, most: int = 256) -> Iterator[Image.Image]:
        """Readable pictures from all over the split."""
        return readable_pictures(self._files[i] for i in range(0, len(self), -(-len(self) // most)))

    def digest(self) -> str:
        """Changes with any picture's name, label or content."""
        return digest_files(self._files, self.targets)
