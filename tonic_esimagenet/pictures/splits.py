"""Which folders are splits, and which only wrap the folder that matters."""

import re
from collections.abc import Collection
from pathlib import Path

from .folders import class_folders, first_data_file, is_tar_name, loose_picture, visible_entries

KAGGLE_FOLDERS = ("ILSVRC", "Data", "CLS-LOC")
_SPELLINGS = {
    "train": "train", "training": "train", "val": "val", "valid": "val", "validation": "val",
    "test": "test", "testing": "test",
}  # fmt: skip
_FILLERS = ("set", "data", "dataset", "split", "image", "images", "img", "imgs", "seg", "ilsvrc")
_SPLIT_WORD = re.compile(rf"(?<![a-z])({'|'.join(_SPELLINGS)})(?:{'|'.join(_FILLERS)})?(?![a-z])")


def split_named(name: str) -> str | None:
    """The "train", "val" or "test" that a name holds as a word, such as seg_train or Testing."""
    found = {_SPELLINGS[word] for word in _SPLIT_WORD.findall(_words(name))}
    return found.pop() if len(found) == 1 else None


def split_places(root: Path) -> dict[str, Path]:
    """The folder or tar of each of "train", "val" and "test" that `root` has, in this order."""
    if not root.is_dir():
        return {}
    folders = list(class_folders(root).values())
    tars = [Path(e.path) for e in visible_entries(root) if is_tar_name(e.name) and e.is_file()]
    named = {path: split for path in folders + tars if (split := split_named(path.name))}
    kinds = {(_other_words(path), split) for path, split in named.items()}
    named = {  # cars_train beside cars_test is a split, and bullet_train a class
        path: split
        for path, split in named.items()
        if not (words := _other_words(path)) or sum(words == other for other, _ in kinds) > 1
    }
    if len(set(named.values())) == 1:
        (path, split), *_ = named.items()
        is_flat = path.is_dir() and loose_picture(path)
        has_others = any(first_data_file(other) for other in folders if other not in named)
        if (is_flat and has_others) or (split == "test" and (is_flat or has_others)):
            return {}  # pictures of trains, beside those of buses and cars
    places = {}
    for split in ("train", "val", "test"):
        rivals = sorted((path for path in named if named[path] == split), key=_rank)
        if len(rivals) > 1 and _rank(rivals[0]) == _rank(rivals[1]):
            if split == "test" and "val" in places:
                continue
            raise ValueError(
                f"{root} has both {rivals[0].name} and {rivals[1].name}: name one of them {split}"
            )
        if rivals:
            is_listed = rivals[0].is_dir() and not loose_picture(rivals[0])
            inside = [Path(entry) for entry in visible_entries(rivals[0])] if is_listed else []
            is_alone = len(inside) == 1 and is_tar_name(inside[0].name)
            places[split] = inside[0] if is_alone and split_named(inside[0].name) else rivals[0]
    return places


def _words(name: str) -> str:
    return re.sub("(?<=[a-z])(?=[A-Z])", " ", name).lower()  # as in trainLabels


def _other_words(path: Path) -> tuple[str, ...]:
    words = re.findall("[a-z]+", _SPLIT_WORD.sub(" ", _words(path.name).removesuffix(".tar")))
    return tuple(word for word in words if word not in _FILLERS)


def _rank(path: Path) -> tuple[bool, int]:
    """A folder wins over the tar that it came from, and a plain name over train_images."""
    spellings = [*_SPELLINGS, name := path.name.lower().removesuffix(".tar")]
    return not path.is_dir(), spellings.index(name)


def below_kaggle_folders(path: Path) -> Path:
    candidates = (path.joinpath(*KAGGLE_FOLDERS[depth:]) for depth in range(3))
    return next((folder for folder in candidates if folder.is_dir()), path)


def unwrapped(folder: Path, classes: Collection[str] = (), *, to_splits: bool = False) -> Path:
    """Down through each folder that alone leads to pictures and has none right in it, or splits.

    The way stops above any of `classes` and, if `to_splits`, at a folder that has splits.
    """
    while (folder := below_kaggle_folders(folder)).is_dir():
        if to_splits and split_places(folder):
            break
        folders = class_folders(folder)
        filled = (path for path in folders.values() if first_data_file(path))
        inner, second = next(filled, None), next(filled, None)
        if not inner or second or folders.keys() & set(classes):
            break
        if loose_picture(inner) and not (to_splits and "train" in split_places(inner)):
            break
        if not all(map(visible_entries, folders.values())):  # an empty class, and a full one
            break
        folder = inner
    return folder
