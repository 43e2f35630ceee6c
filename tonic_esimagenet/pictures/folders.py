"""What a folder holds, in an order that does not depend on the file system."""

import os
import re
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from pathlib import Path

from PIL import Image

from .decoding import picture_suffixes

UNREADABLE_SUFFIXES = (
    ".heic", ".heif", ".avif", ".jxl", ".svg", ".dcm", ".dng", ".cr2", ".cr3", ".nef", ".arw"
)  # fmt: skip
_SYSTEM_NAMES = {
    "__MACOSX", "__pycache__", "@eaDir", "lost+found", "$RECYCLE.BIN", "System Volume Information",
    "Thumbs.db", "desktop.ini",
}  # fmt: skip
_RUN_FILES = {"checkpoint.pt", "metrics.jsonl", ".lock"}
_listings: ContextVar[dict[str, list[os.DirEntry[str]]]] = ContextVar("listings")


def is_hidden(name: str) -> bool:
    """Whether a file or folder is the operating system's, such as `._photo.jpg`."""
    return name.startswith(".") or name in _SYSTEM_NAMES


def is_picture_name(name: str) -> bool:
    suffix = name[name.rfind(".") :].lower()
    return suffix in _suffixes(len(Image.EXTENSION)) and not is_hidden(name)


@cache
def _suffixes(_registered: int) -> frozenset[str]:
    """The argument renews the cache when a plugin adds a format to Pillow."""
    return frozenset(picture_suffixes())


def is_tar_name(name: str) -> bool:
    return name.lower().endswith(".tar")


def is_parquet_name(name: str) -> bool:
    return name.lower().endswith(".parquet")


def composed(name: str) -> str:
    """One spelling of accents: macOS writes them apart from their letters."""
    return unicodedata.normalize("NFC", name)


def name_order(name: str) -> tuple[str, str]:
    return composed(name), name


def number_order(name: str) -> list[str | tuple[int, str]]:
    """A key that sorts 2.png before 10.png."""
    parts = re.split("([0-9]+)", name)
    return [(len(p.lstrip("0")), p.lstrip("0")) if n % 2 else p for n, p in enumerate(parts)]


@contextmanager
def listing_once() -> Iterator[None]:
    """Remember listings meanwhile: finding a layout asks for the same folder a dozen times."""
    token = _listings.set({})
    try:
        yield
    finally:
        _listings.reset(token)


def visible_entries(folder: str | Path) -> list[os.DirEntry[str]]:
    """A folder's entries that are neither hidden nor a training run, sorted."""
    known = _listings.get({})
    if os.fspath(folder) in known:
        return known[os.fspath(folder)].copy()
    with os.scandir(folder) as entries:
        visible = [e for e in entries if not (is_hidden(e.name) or (e.is_dir() and is_run(e.path)))]
    visible.sort(key=lambda entry: name_order(entry.name))
    if any(entry.is_dir() for entry in visible):  # folders of pictures would fill the memory
        known[os.fspath(folder)] = visible.copy()
    return visible


def is_run(folder: str | Path) -> bool:
    """Whether a folder is a run's, or holds only runs, as runs/ does."""
    if any(os.access(f"{folder}/{name}", os.F_OK) for name in _RUN_FILES):
        return True
    with os.scandir(folder) as entries:
        runs = (
            entry.is_dir() and is_run(entry.path) for entry in entries if not is_hidden(entry.name)
        )
        return next(runs, False) and all(runs)


def class_folders(folder: Path) -> dict[str, Path]:
    """Each class's id, which is its folder's name, and that folder."""
    folders: dict[str, Path] = {}
    for entry in visible_entries(folder):
        path = folder / entry.name
        if entry.is_dir():
            if folders.setdefault(composed(entry.name), path) != path:
                raise ValueError(f"{folder} has {entry.name!r} twice, with accents spelt two ways")
        elif entry.is_symlink() and not path.exists() and not is_picture_name(entry.name):
            raise FileNotFoundError(f"{path} is a link to nothing: mend it or remove it")
    return folders


def loose_picture(folder: Path) -> Path | None:
    """A picture that lies right in a folder, be it of a format that Pillow cannot read."""
    suffixes = picture_suffixes() + UNREADABLE_SUFFIXES
    with os.scandir(folder) as entries:
        found = (e for e in entries if e.name.lower().endswith(suffixes) and not is_hidden(e.name))
        return next((Path(entry.path) for entry in found if not entry.is_dir()), None)


def first_data_file(folder: Path) -> Path | None:
    """A picture, tar or parquet file in or below a folder, found without listing all of it."""
    if picture := loose_picture(folder):
        return picture
    for entry in sorted(visible_entries(folder), key=lambda entry: entry.is_dir()):
        if entry.is_dir():
            if found := first_data_file(Path(entry.path)):
                return found
        elif is_tar_name(entry.name) or is_parquet_name(entry.name):
            return Path(entry.path)
    return None
