"""Pictures whose classes are their folders or tars, or stand in label files."""

import re
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path

from .._support.errors import Skipped
from .classes import imagenet_ids
from .files import SourceFile, folder_files
from .folders import (
    class_folders,
    first_data_file,
    is_picture_name,
    is_tar_name,
    number_order,
    visible_entries,
)
from .labels import NoLabelsError, find_label_file, picture_classes
from .listed import Labelled, Listed, check_folders_agree
from .places import Classes, look_into
from .refusals import EXPECTED, check_not_datasets, check_spelling, no_picture, nothing_found, some
from .splits import KAGGLE_FOLDERS, split_named, split_places, unwrapped
from .tables import find_tables

_PLAIN_CONTAINERS = {"images", "jpegimages"}
_CONTAINER = re.compile(r"(.*[_ -]|jpeg)?(images|imgs|img|jpg|part|batch)([_ -].*|\d*)", re.I)
_OTHER_TABLES = (".xlsx", ".xls", ".ods", ".json", ".jsonl", ".parquet", ".mat")


class FolderLayout:
    """The splits and classes in and below `top`. `labels` is a flat validation split's file."""

    def __init__(self, top: Path, labels: Path | None) -> None:
        self.labels = labels  # until it is used
        self.skipped: list[Skipped] = []
        self.splits: dict[str, Classes] = {}
        self._base, self._listed = top if top.is_dir() else top.parent, Listed()
        self._has_train_table = False
        names = (file.name for file in folder_files(top, "")) if top.is_dir() else [top.name]
        if not any(is_tar_name(name) or is_picture_name(name) for name in names):
            raise nothing_found(top)
        if top.is_file() and is_picture_name(top.name):
            raise ValueError(f"{top} is one picture; expected {EXPECTED}")
        root = unwrapped(top, to_splits=True)
        self._places, used = split_places(root), []
        for split, place in (self._places or {"": root}).items():
            if not (split == "test" and "val" in self.splits):
                inner = unwrapped(place, self.splits.get("train", ())) if split else place
                if self._read(split, inner):
                    used.append(inner)
        if not self.splits:
            raise nothing_found(top)
        if top.is_dir():
            self._skip_beside(used)
        self.skipped += self._listed.unused()
        ids = set().union(*self.splits.values())
        by_number = self._has_train_table and all(map(str.isdecimal, ids))
        self.class_ids = sorted(sorted(ids), key=number_order if by_number else None)

    def pictures(self, split: str) -> Iterator[tuple[SourceFile, str]]:
        for class_id in self.class_ids:
            for file in self.splits[split].get(class_id, list)():
                yield file, class_id

    def _read(self, split: str, place: Path) -> bool:
        """Take in a split's folder or tar, or for "" the whole source. Gives whether it is used."""
        classes, loose = look_into(place, self._base, self.skipped)
        known = self.splits.get("train", {})
        if known:  # training's own folders may well be a and A
            check_spelling(place, classes, known)
        folders = class_folders(place) if place.is_dir() else {}
        filled = [id_ for id_ in classes if id_ not in folders or first_data_file(folders[id_])]
        containers = [id_ for id_ in filled if _CONTAINER.fullmatch(id_) and id_ not in known]
        if len({re.sub(r"\d+", "", id_) for id_ in filled}) > 1:  # real_images may be a class
            containers = [id_ for id_ in containers if id_.lower() in _PLAIN_CONTAINERS]
        are_known = bool(known.keys() & classes.keys())
        if not are_known and (len(filled) < 2 or containers) and (loose or filled):
            files = chain(loose, *(classes[id_]() for id_ in containers or filled))
            try:
                is_used = self._label(split, place, files, bool(known or containers or not filled))
            except ValueError as error:
                if split != "test":
                    raise
                self._skip(self._name(place), f"its labels are unclear: {error}")
                return True  # the training split is sound without it
            if is_used:
                for id_ in classes.keys() - set(containers or filled):
                    self._skip(self._name(place / id_), "a folder beside the pictures")
                return True
        if split == "test" and not are_known and len(filled) < 2 and (known or not filled):
            return False  # a competition's, without labels
        if (not filled and loose) or (not known and list(map(split_named, filled)) == [split]):
            raise NoLabelsError(
                f"the pictures in {place} have no classes: put them in class folders, such as "
                "cat/001.jpg, or give the folder that holds them and a CSV of names and labels, or "
                "name a validation split's label file or ImageNet's devkit with convert's "
                "--val-labels. Without labels, they still suit `train --teacher` and `predict`"
            )
        if known and classes and not are_known:
            raise ValueError(
                f"{place} has none of the training classes, but {some(classes)}: "
                "name its folders as in the training split, or give convert --val-labels"
            )
        tables = find_tables(self._way_to(place))
        if (
            place.is_dir()
            and _PLAIN_CONTAINERS & set(map(str.lower, containers))
            and (
                len(classes) > 1
                or tables
                or any(e.name.endswith(_OTHER_TABLES) for e in visible_entries(place))
            )
        ):
            raise NoLabelsError(
                f"{place} holds {some(classes)}, which look like parts of a dataset and not like "
                "classes: expected class folders such as cat/001.jpg, or a CSV of names and labels"
            )
        if folders:
            check_not_datasets(place, bool(split))
        if len(filled) > 1 and not known:
            for part in (classes[filled[0]](), loose):
                check_folders_agree(tables if part else [], part, classes)
        if classes:
            self.splits["train" if split in ("", "train") else "val"] = classes
            for file in loose:
                self._skip(file.name, "not in a class folder")
        return bool(classes)

    def _label(self, split: str, place: Path, files: Iterable[SourceFile], is_flat: bool) -> bool:
        """Take the classes of `files` from label files, if there are any."""
        way = self._way_to(place)
        inside = [folder for folder in way if split and folder.is_relative_to(self._places[split])]
        tables = {
            path: split if path.parent in inside else split_named(path.stem)
            for path in find_tables(way)
        }
        near = [*reversed(way), place.parent]
        if self._base.parts[-3:] == KAGGLE_FOLDERS:
            near.append(self._base.parents[2])
        is_val = is_flat and split != "train"
        usual = None if split == "test" or self._has_train_table else find_label_file(near)
        if not split and "train" in tables.values():
            usual = None  # its val.txt is one table of several
        labels = (self.labels or usual) if is_val else None
        if not (labels or tables):
            return False
        files = list(files)
        pictures = [file for file in files if is_picture_name(file.base_name)]
        known = sorted(
            sorted(self.splits.get("train", ())),
            key=number_order if self._has_train_table else None,
        )
        if labels:
            class_ids = picture_classes(labels, [file.name for file in pictures], known)
            found, self.labels = {"val": list(zip(pictures, class_ids, strict=True))}, None
        else:
            lacking = [name for name in ("val", "test") if name not in self._places]
            splits = [split] if split in ("val", "test") else ["train", *lacking]
            if "val" in self._places and "test" in splits[1:]:
                splits.remove("test")
            found = self._listed.label(
                pictures, tables, splits, [] if self._has_train_table else known
            )
        for name, labelled in found.items():
            self._add(name, place, labelled)
        taken = {file.name for labelled in found.values() for file, _ in labelled}
        for file in files if found else ():
            if not is_picture_name(file.base_name):
                self.skipped.append(no_picture(file))
            elif file.name not in taken and split == "val":
                raise ValueError(f"{some(map(str, tables))} has no line for {file.name}")
            elif file.name not in taken:
                self._skip(file.name, "no table lists it for training or validation")
        return bool(found)

    def _add(self, split: str, place: Path, labelled: Labelled) -> None:
        by_class: dict[str, list[SourceFile]] = {}
        for picture, class_id in labelled:
            by_class.setdefault(class_id, []).append(picture)
        known = self.splits.get("train", {}).keys()
        check_spelling(place, by_class, known)
        if not by_class.keys() & known and known - set(imagenet_ids()):
            raise ValueError(
                f"{place} has none of the training classes for its {split} pictures, but "
                f"{some(by_class)}: write the labels as in the training split"
            )
        self._has_train_table |= split == "train"
        self.splits[split.replace("test", "val")] = {i: f.copy for i, f in by_class.items()}

    def _skip_beside(self, used: list[Path]) -> None:
        """Note the folders and pictures that lie beside the way to the `used` places."""
        for folder in dict.fromkeys(chain(*(self._way_to(place)[:-1] for place in used))):
            for path in map(Path, visible_entries(folder)):
                if is_picture_name(path.name):
                    self._skip(self._name(path), "not in a class folder")
                elif path.is_dir() and not any(place.is_relative_to(path) for place in used):
                    self._skip(self._name(path), "a folder beside the splits")

    def _way_to(self, place: Path) -> list[Path]:
        """The source's folder, and each below it down to `place`."""
        return [
            path for path in (*reversed(place.parents), place) if path.is_relative_to(self._base)
        ]

    def _skip(self, name: str, reason: str) -> None:
        self.skipped.append(Skipped(name, reason, False))

    def _name(self, path: Path) -> str:
        return path.relative_to(self._base).as_posix()
