"""The forms in which people hold labelled pictures, as one: splits of labelled files."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path

from .._support.errors import Skipped
from .files import SourceFile
from .folder_layout import FolderLayout
from .folders import is_picture_name, listing_once
from .refusals import no_picture
from .shards import Shards, find_shards
from .splits import below_kaggle_folders
from .unlabelled import all_files

Listing = Callable[[], Iterable[tuple[SourceFile, str | None]]]


class Source:
    """Labelled pictures. `skipped` gains the files that are passed over, as they are met.

    If not `labelled`, all training pictures have the label -1, and there are no classes.
    """

    @listing_once()
    def __init__(
        self, path: Path, val_labels: Path | None = None, *, labelled: bool = True
    ) -> None:
        if not path.exists():
            raise FileNotFoundError(f"{path} does not exist")
        self.path, self.class_ids, self.skipped = path, list[str](), list[Skipped]()
        self.splits: dict[str, Listing]
        top = below_kaggle_folders(path.absolute())
        if not labelled:
            self.splits = {"train": self._unlabelled}
        elif files := find_shards(top):
            shards = Shards(top, files)
            self.class_ids, self.skipped = shards.class_ids, shards.skipped
            self.splits = {split: partial(shards.pictures, split) for split in shards.splits}
        else:
            found = FolderLayout(top, val_labels)
            self.class_ids, self.skipped, val_labels = found.class_ids, found.skipped, found.labels
            self.splits = {split: partial(found.pictures, split) for split in found.splits}
        if val_labels is not None:
            raise ValueError(f"{val_labels} has no use: {path} has no flat validation folder")

    def pictures(self, split: str) -> Iterator[tuple[SourceFile, int]]:
        """A split's pictures with their labels: by class and name, or in their shards' order."""
        labels = {"": -1} | {class_id: label for label, class_id in enumerate(self.class_ids)}
        for file, class_id in self.splits[split]():
            # A link to nothing may have been a folder of pictures: reading it reports that.
            if not is_picture_name(file.base_name) and (file.size or Path(file.path).exists()):
                self.skipped.append(no_picture(file))
            elif class_id is None:
                self.skipped.append(Skipped(file.name, "it has no label", False))
            else:
                yield file, labels[class_id]

    def _unlabelled(self) -> Iterator[tuple[SourceFile, str]]:
        for file in all_files(self.path, "train"):
            yield file._replace(name=file.name.removeprefix(f"{self.path}/")), ""
