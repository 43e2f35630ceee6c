"""The forms in which people hold labelled pictures, as one: splits of classes of files."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path

from .._support.errors import Skipped
from .classes import imagenet_ids
from .files import SourceFile, file_on_disk, folder_files, is_tar_name, tar_files
from .folders import class_folders, is_picture_name, split_folders, visible_entries
from .labels import DEVKIT, find_label_file, picture_classes

_OFFICIAL_TARS = {"train": "ILSVRC2012_img_train.tar", "val": "ILSVRC2012_img_val.tar"}
_KAGGLE_FOLDERS = ("ILSVRC", "Data", "CLS-LOC")

# Each class's id, and a function that lists its files: a million at once would fill the memory.
Classes = dict[str, Callable[[], Iterable[SourceFile]]]


class NoLabelsError(FileNotFoundError):
    """There are pictures, but nothing gives their classes."""


class Source:
    """Labelled pictures. `skipped` gains the files that are passed over, as they are met."""

    def __init__(
        self, path: Path, val_labels: Path | None = None, *, labelled: bool = True
    ) -> None:
        if not path.exists():
            raise FileNotFoundError(f"{path} does not exist")
        self.path = path
        self.skipped: list[Skipped] = []
        self.splits: dict[str, Classes] = {}
        if not labelled:
            self.splits, self.class_ids = {"train": {"": partial(self._unlabelled)}}, []
            return
        root = _below_kaggle_folders(path.absolute())
        self._base = root if root.is_dir() else root.parent
        places = _split_places(root)
        for split, place in (places or {"train": root}).items():
            classes, loose = self._look_into(place)
            if split == "val" and classes and self._are_strangers(place, classes):
                if len(classes) > 1 or not (val_labels or find_label_file([place])):
                    raise ValueError(
                        f"{place} has none of the training classes, but {next(iter(classes))!r}: "
                        "name its folders as in the training split, or give --val-labels"
                    )
                (files,) = classes.values()  # as Tiny ImageNet's val/images/
                classes, loose = {}, [file for file in files() if is_picture_name(file.base_name)]
            if classes:
                self.splits[split] = classes
                self.skipped += [Skipped(f.name, "not in a class folder", False) for f in loose]
            elif loose and (split == "val" or not places):
                self.splits["val"] = self._label(place, loose, val_labels)
                val_labels = None
            elif loose:
                raise NoLabelsError(
                    f"the pictures in {place} need class folders, such as cat/001.jpg"
                )
        if val_labels is not None:
            raise ValueError(f"{val_labels} has no use: {path} has no flat validation folder")
        for folder in class_folders(root).values() if places else ():
            if not any(place.is_relative_to(folder) for place in places.values()):
                self.skipped.append(
                    Skipped(self._name(folder), "a folder beside the splits", False)
                )
        self.class_ids = sorted(set().union(*self.splits.values()))
        if not self.splits:
            raise FileNotFoundError(f"{path} has no pictures in class folders, such as cat/001.jpg")

    def pictures(self, split: str) -> Iterator[tuple[SourceFile, int]]:
        """A split's pictures with their labels, by class and then by name."""
        for label, class_id in enumerate(self.class_ids) if self.class_ids else [(-1, "")]:
            for file in self.splits[split].get(class_id, list)():
                if is_picture_name(file.base_name):
                    yield file, label
                else:
                    self.skipped.append(Skipped(file.name, "not named as a picture", False))

    def _unlabelled(self) -> Iterator[SourceFile]:
        for file in all_pictures(self.path, "train"):
            yield file._replace(name=file.name.removeprefix(f"{self.path}/"))

    def _are_strangers(self, place: Path, classes: Classes) -> bool:
        """Whether validation classes have nothing in common with the training classes."""
        known = self.splits.get("train", {})
        spelt = {name.casefold(): name for name in known}
        for name in sorted(classes.keys() - known.keys()):
            if twin := spelt.get(name.casefold()):
                raise ValueError(f"{place} has the class {name!r}, which training spells {twin!r}")
        return bool(known) and not known.keys() & classes.keys()

    def _look_into(self, place: Path) -> tuple[Classes, list[SourceFile]]:
        """The classes in a folder or tar, each a folder or tar, and the pictures beside them."""
        classes: Classes = {}
        if place.is_dir():
            for class_id, folder in class_folders(place).items():
                if folder.name != DEVKIT:
                    classes[class_id] = partial(folder_files, folder, self._name(folder))
            prefix = self._name(place / "_")[:-1]
            entries = [entry for entry in visible_entries(place) if not entry.is_dir()]
            files = [file_on_disk(entry, prefix + entry.name) for entry in entries]
        else:
            files = tar_files(file_on_disk(place, self._name(place)))
        loose = [file for file in files if is_picture_name(file.base_name)]
        if len({file.name.rpartition("/")[0] for file in loose}) > 1:
            raise ValueError(f"{place} holds pictures in several folders: unpack it first")
        only_archives = not classes and not loose
        for archive in (file for file in files if is_tar_name(file.name)):
            class_id = archive.base_name[:-4]
            if class_id not in classes and (only_archives or class_id in imagenet_ids()):
                classes[class_id] = partial(tar_files, archive)
            else:  # most likely what the pictures were unpacked from
                self.skipped.append(Skipped(archive.name, "an archive beside pictures", False))
        return classes, loose

    def _label(self, place: Path, pictures: list[SourceFile], labels: Path | None) -> Classes:
        folders = [place, place.parent, self._base]
        if self._base.parts[-3:] == _KAGGLE_FOLDERS:
            folders.append(self._base.parents[2])
        labels = labels or find_label_file(folders)
        if labels is None:
            raise NoLabelsError(
                f"the pictures in {place} have no classes: put them in class folders, such as "
                "cat/001.jpg, or name their label file or ImageNet's devkit with --val-labels"
            )
        names = [picture.base_name for picture in pictures]
        class_ids = picture_classes(labels, names, sorted(self.splits.get("train", ())))
        by_class: dict[str, list[SourceFile]] = {}
        for picture, class_id in zip(pictures, class_ids, strict=True):
            by_class.setdefault(class_id, []).append(picture)
        return {class_id: files.copy for class_id, files in by_class.items()}

    def _name(self, path: Path) -> str:
        return path.relative_to(self._base).as_posix()


def _below_kaggle_folders(path: Path) -> Path:
    candidates = (path.joinpath(*_KAGGLE_FOLDERS[depth:]) for depth in range(3))
    return next((folder for folder in candidates if folder.is_dir()), path)


def _split_places(root: Path) -> dict[str, Path]:
    """Each split's folder or tar, train first. A folder wins over the tar that it came from."""
    if not root.is_dir():
        return {}
    folders, places = split_folders(root), {}
    for split, tar in _OFFICIAL_TARS.items():
        unpacked = root / tar.removesuffix(".tar")
        candidates = [folders.get(split), unpacked, root / tar, root / f"{split}.tar"]
        if place := next((path for path in candidates if path and path.exists()), None):
            is_alone = (place / tar).exists() and len(visible_entries(place)) == 1
            places[split] = place / tar if is_alone else place
    return places


def all_pictures(path: Path, split: str | None = None) -> Iterator[SourceFile]:
    """The pictures in and below a folder or its `split`, or failing that those in tars."""
    top = split_folders(path).get(split, path) if split and path.is_dir() else path
    found = False
    for file in folder_files(top, str(top)) if top.is_dir() else ():
        if is_picture_name(file.base_name):
            found = True
            yield file
    if not found:
        source = Source(path)
        for name in source.splits:
            for file, _ in source.pictures(name) if split in (None, name) else ():
                found = True
                yield file
    if not found:
        raise FileNotFoundError(f"{path} holds neither {split or 'any'} pictures nor events")
