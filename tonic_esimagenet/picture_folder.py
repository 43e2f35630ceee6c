"""Pictures in class folders, in an order that does not depend on the file system."""

import os
import unicodedata
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import numpy as np
from PIL import Image

from .classes import class_names
from .errors import DamagedFileError

MAX_PIXELS = 80_000_000  # ImageNet's largest picture has about 60 million
PICTURE_SUFFIXES = (
    ".jpg", ".jpeg", ".jfif", ".png", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".ppm", ".pgm"
)  # fmt: skip
# Pillow would hand some other formats, such as EPS, to an outside program.
_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP", "PPM")


def read_picture(source: str | Path | BinaryIO, name: str | None = None) -> Image.Image:
    """Decode a picture file, whatever its extension claims. `name` stands for it in errors."""
    try:
        with Image.open(source, formats=_FORMATS) as image:
            if image.width * image.height > MAX_PIXELS:
                raise ValueError(f"{image.width}×{image.height} is over {MAX_PIXELS:,} pixels")
            image.load()
            image.getexif()
    except (FileNotFoundError, PermissionError):
        raise
    except Image.UnidentifiedImageError:
        raise DamagedFileError(f"{name or source}: not a picture in a known format") from None
    except Exception as error:  # Pillow's decoders raise many kinds
        raise DamagedFileError(f"{name or source}: unreadable picture: {error}") from error
    return image


def is_hidden(name: str) -> bool:
    """Whether a file or folder is the operating system's, such as `._photo.jpg`."""
    return name.startswith(".") or name == "__MACOSX"


def is_picture_name(name: str) -> bool:
    return name.lower().endswith(PICTURE_SUFFIXES) and not is_hidden(name)


def name_order(name: str) -> tuple[str, str]:
    """A key that sorts names alike whether the system composes accents or not."""
    return _composed(name), name


def visible_entries(folder: str | Path) -> list[os.DirEntry[str]]:
    """A folder's entries that are not hidden, sorted."""
    with os.scandir(folder) as entries:
        visible = [entry for entry in entries if not is_hidden(entry.name)]
    return sorted(visible, key=lambda entry: name_order(entry.name))


def find_pictures(folder: str | Path) -> Iterator[str]:
    """The paths of all pictures in and below a folder, in a fixed order."""
    for entry in visible_entries(folder):
        if entry.is_dir():
            yield from find_pictures(entry.path)
        elif is_picture_name(entry.name):
            yield entry.path


def class_folders(folder: Path) -> dict[str, Path]:
    """Each class's id, which is its folder's name, and that folder."""
    return {_composed(e.name): Path(e.path) for e in visible_entries(folder) if e.is_dir()}


def split_folders(root: Path) -> dict[str, Path]:
    """The "train" and "val" folders that `root` has, in any of their usual spellings."""
    folders = {name.lower(): path for name, path in class_folders(root).items()}
    spellings = {"train": ("train", "training"), "val": ("val", "valid", "validation", "test")}
    return {
        split: folders[name]
        for split, names in spellings.items()
        for name in reversed(names)
        if name in folders and (name != "test" or folders.keys() & spellings["train"])
    }


def _composed(name: str) -> str:
    return unicodedata.normalize("NFC", name)


class PictureFolder:
    """The (PIL image, label) pairs of `root/<class>/...`, or of `root/<train or val>/<class>/...`.

    Both splits number their classes alike, also where one lacks a class. A folder without splits
    is all training data.
    """

    def __init__(self, root: str | Path, train: bool = True) -> None:
        self.root = Path(root).expanduser()
        splits = split_folders(self.root) or {"train": self.root}
        split = "train" if train else "val"
        if split not in splits:
            raise FileNotFoundError(f"{self.root} has no {split}/ folder")
        folders = {name: class_folders(folder) for name, folder in splits.items()}
        self.class_ids = sorted(set().union(*folders.values()))
        self.classes = class_names(self.class_ids)
        names: list[bytes] = []
        labels: list[int] = []
        prefix = len(str(self.root / "_")) - 1
        for label, class_id in enumerate(self.class_ids):
            if class_id in folders[split]:
                found = find_pictures(folders[split][class_id])
                names += [os.fsencode(path[prefix:]) for path in found]
                labels += [label] * (len(names) - len(labels))
        if not names:
            raise FileNotFoundError(
                f"{splits[split]} has no pictures in class folders, such as cat/001.jpg"
            )
        # Arrays, because forked workers would each copy a list of a million objects.
        self._names = np.array(names)
        self.targets = np.array(labels, np.int64)

    def __len__(self) -> int:
        return len(self.targets)

    def __getitem__(self, index: int) -> tuple[Image.Image, int]:
        return read_picture(self.path(index)), int(self.targets[index])

    def path(self, index: int) -> Path:
        return self.root / os.fsdecode(self._names[index])
