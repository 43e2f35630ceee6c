"""Pictures in class folders, in an order that does not depend on the file system."""

import os
import unicodedata
from pathlib import Path

PICTURE_SUFFIXES = (
    ".jpg", ".jpeg", ".jfif", ".png", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".ppm", ".pgm"
)  # fmt: skip
_SPLIT_SPELLINGS = {"train": ("train", "training"), "val": ("val", "valid", "validation")}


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


def class_folders(folder: Path) -> dict[str, Path]:
    """Each class's id, which is its folder's name, and that folder."""
    return {_composed(e.name): Path(e.path) for e in visible_entries(folder) if e.is_dir()}


def split_folders(root: Path) -> dict[str, Path]:
    """The "train" and "val" folders that `root` has, in any of their usual spellings."""
    folders = {name.lower(): path for name, path in class_folders(root).items()}
    splits = {
        split: folders[name]
        for split, names in _SPLIT_SPELLINGS.items()
        for name in reversed(names)
        if name in folders
    }
    if list(splits) == ["train"]:
        if "test" in folders and class_folders(folders["test"]):
            return splits | {"val": folders["test"]}
        others = folders.keys() - {"test", *_SPLIT_SPELLINGS["train"]}
        if others and any(is_picture_name(e.name) for e in visible_entries(splits["train"])):
            return {}  # pictures of trains, beside those of buses and cars
    return splits


def _composed(name: str) -> str:
    return unicodedata.normalize("NFC", name)
