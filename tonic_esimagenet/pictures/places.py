"""The classes in one split's folder or tar."""

from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path

from .._support.errors import Skipped
from .classes import imagenet_ids
from .files import SourceFile, file_on_disk, folder_files, tar_files
from .folders import (
    UNREADABLE_SUFFIXES,
    class_folders,
    is_picture_name,
    is_run,
    is_tar_name,
    visible_entries,
)
from .labels import DEVKIT
from .refusals import no_picture

# Each class's id, and a function that lists its files: a million at once would fill the memory.
Classes = dict[str, Callable[[], Iterable[SourceFile]]]


def look_into(place: Path, base: Path, skipped: list[Skipped]) -> tuple[Classes, list[SourceFile]]:
    """The classes, each a folder or tar, and the pictures beside them, named from `base` on."""
    classes: Classes = {}
    name = place.relative_to(base).as_posix()
    if place.is_dir():
        prefix = "" if place == base else f"{name}/"
        for class_id, folder in class_folders(place).items():
            if folder.name != DEVKIT:
                classes[class_id] = partial(folder_files, folder, prefix + folder.name)
        runs = sorted(path.name for path in place.glob("[!.]*") if path.is_dir() and is_run(path))
        skipped += (Skipped(prefix + run, "a training run", False) for run in runs)
        entries = [entry for entry in visible_entries(place) if not entry.is_dir()]
        files = [file_on_disk(entry, prefix + entry.name) for entry in entries]
    else:
        files = tar_files(file_on_disk(place, name))
    loose = [file for file in files if is_picture_name(file.base_name)]
    if len({file.name.rpartition("/")[0] for file in loose}) > 1:
        raise ValueError(f"{place} holds pictures in several folders: unpack it first")
    only_archives = not classes and not loose
    for file in files:
        if is_tar_name(file.name):
            class_id = file.base_name[:-4]
            if class_id not in classes and (only_archives or class_id in imagenet_ids()):
                classes[class_id] = partial(tar_files, file)
            else:  # most likely what the pictures were unpacked from
                skipped.append(Skipped(file.name, "an archive beside pictures", False))
        elif file.name.lower().endswith(UNREADABLE_SUFFIXES) and not is_picture_name(
            file.base_name
        ):
            skipped.append(no_picture(file))
    return classes, loose
