"""Layouts that would give wrong classes, and messages that say what was found instead."""

import re
from collections import Counter
from collections.abc import Collection, Iterable
from itertools import islice
from pathlib import Path, PurePosixPath

from .._support.errors import Skipped
from .files import SourceFile, folder_files
from .folders import UNREADABLE_SUFFIXES, class_folders, loose_picture
from .splits import split_places

EXPECTED = (
    "class folders such as cat/001.jpg, with or without train/ and val/; pictures beside a CSV of "
    "names and labels; WebDataset shards; or the Hugging Face hub's parquet files"
)
_PACKED = (".zip", ".gz", ".tgz", ".bz2", ".xz", ".zst", ".7z", ".rar")
_NO_CLASS = re.compile(r"data(set)?|(part|batch|fold)[_ -]?\d+", re.IGNORECASE)
_COUNTED_FILES = 10_000


def some(names: Iterable[str]) -> str:
    first = list(islice(names, 5))
    return ", ".join(first[:4]) + (", ..." if len(first) > 4 else "")


def no_picture(file: SourceFile) -> Skipped:
    suffix = PurePosixPath(file.base_name).suffix.lower()
    is_foreign = suffix in UNREADABLE_SUFFIXES
    reason = f"Pillow cannot read {suffix} files" if is_foreign else "not named as a picture"
    return Skipped(file.name, reason, False)


def nothing_found(path: Path, wanted: str = "pictures in class folders") -> FileNotFoundError:
    names = (file.name for file in folder_files(path, "")) if path.is_dir() else [path.name]
    kinds = Counter(PurePosixPath(name).suffix.lower() for name in islice(names, _COUNTED_FILES))
    found = some(f"{count:,} {kind or 'other'}" for kind, count in kinds.most_common())
    remedy = f"expected {EXPECTED}"
    if kinds.keys() & set(UNREADABLE_SUFFIXES):
        remedy = "Pillow cannot read this format, so save the pictures as PNG or JPEG"
    elif kinds.keys() & set(_PACKED):
        remedy = "unpack it first, as only an uncompressed tar is read in place"
    files = f"these files: {found}" if found else "no files"
    return FileNotFoundError(f"{path} has no {wanted}, and {files}; {remedy}")


def check_not_datasets(root: Path, is_split: bool) -> None:
    """Refuse folders that hold splits or classes. In a split, classes may have the same folders."""
    folders = class_folders(root)
    nested = {name: path for name, path in folders.items() if not loose_picture(path)}
    inside = {name: class_folders(path).keys() for name, path in nested.items()}
    for name, path in nested.items():
        if not is_split and (places := split_places(path)):
            splits = some(place.name for place in places.values())
            raise ValueError(
                f"{root} holds {some(folders)}, and {name} has {splits}: "
                "name the one folder that holds the splits, as in train/cat/001.jpg"
            )
        is_copy = inside[name] <= folders.keys() - nested.keys()
        if len(inside[name]) > 1 and (is_copy or _NO_CLASS.fullmatch(name)):
            raise ValueError(
                f"{root} holds {some(folders)}, and {name} looks like a whole dataset, with "
                f"{some(inside[name])}: give it as the source, or move it away"
            )
    widest = max(inside.values(), key=len, default=set[str]())
    alike = [name for name, names in inside.items() if len(names) > 1 and names <= widest]
    if len(alike) > 1 and not is_split:
        raise ValueError(
            f"{root} holds {some(alike)}, each with {some(inside[alike[0]])}, so either may be the "
            "classes: name one of the first as the source, or call them train and val; if they are "
            "the classes, put them in a folder train/"
        )


def check_spelling(place: Path, class_ids: Iterable[str], known: Collection[str]) -> None:
    """Refuse a class that is a `known` one but for case, spaces or zeros, or else another one."""
    spelt = {_plain(name): name for name in known}
    for name in class_ids:
        if name not in known and (twin := spelt.setdefault(_plain(name), name)) != name:
            raise ValueError(f"{place} has the class {name!r}, which training spells {twin!r}")


def _plain(name: str) -> str:
    return name.lstrip("0") if name.isdecimal() else " ".join(name.casefold().split())
