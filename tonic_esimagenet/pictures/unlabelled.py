"""All the pictures that a path holds, whatever their classes."""

from collections.abc import Iterator
from pathlib import Path

from .files import SourceFile, file_on_disk, folder_files, tar_files
from .folders import is_parquet_name, is_picture_name, is_tar_name
from .refusals import nothing_found
from .splits import split_named, split_places, unwrapped


def is_archive_name(name: str) -> bool:
    return is_tar_name(name) or is_parquet_name(name)


def all_files(path: Path, split: str | None = None) -> Iterator[SourceFile]:
    """The files in and below a folder, or its `split`. Without pictures, those in its archives."""
    if not path.is_dir():
        yield from _unpacked(file_on_disk(path, str(path)))
        return
    if split and (places := split_places(unwrapped(path, to_splits=True))):
        if place := places.get(split) or (split == "val" and places.get("test")):
            yield from all_files(place)
        return
    has_pictures, archives = False, []
    for file in folder_files(path, str(path)):
        if is_archive_name(file.name):
            archives.append(file)
        else:
            has_pictures = has_pictures or is_picture_name(file.base_name)
            yield file
    for archive in [] if has_pictures else archives:
        if split in (None, split_named(archive.base_name) or "train"):
            yield from _unpacked(archive)


def _unpacked(file: SourceFile) -> Iterator[SourceFile]:
    if is_parquet_name(file.name):
        from .parquet import parquet_pictures

        yield from (picture for picture, _ in parquet_pictures(file))
    elif is_tar_name(file.name):
        for member in tar_files(file):
            yield from tar_files(member) if is_tar_name(member.name) else [member]
    else:
        yield file


def all_pictures(path: Path, split: str | None = None) -> Iterator[SourceFile]:
    found = False
    for file in all_files(path, split):
        if is_picture_name(file.base_name):
            found = True
            yield file
    if not found:
        raise nothing_found(path, f"{split} pictures" if split else "pictures or events")
