"""The files of a picture source, in folders or inside tar archives, in a fixed order."""

import io
import os
import tarfile
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import IO, NamedTuple

from PIL import Image

from .._support.errors import DamagedFileError
from .decoding import read_picture
from .folders import is_hidden, is_picture_name, name_order, visible_entries

MAX_FILE_BYTES = 2**30


class SourceFile(NamedTuple):
    """`size` bytes from `offset` on in the file at `path`."""

    name: str  # what to call it: its path from the source's folder, through any archives
    path: str
    offset: int
    size: int  # 0 for what is no regular file, such as a broken link

    @property
    def base_name(self) -> str:
        return self.name.rpartition("/")[2]

    def read(self) -> bytes:
        if not 0 < self.size <= MAX_FILE_BYTES:
            cause = "it is over 1 GiB" if self.size else "it is empty, or not a regular file"
            raise DamagedFileError(f"{self.name}: {cause}")
        with open(self.path, "rb") as file:  # noqa: PTH123
            file.seek(self.offset)
            return file.read(self.size)

    def picture(self) -> Image.Image:
        return read_picture(io.BytesIO(self.read()), self.name)


def is_tar_name(name: str) -> bool:
    return name.lower().endswith(".tar")


def file_on_disk(entry: Path | os.DirEntry[str], name: str) -> SourceFile:
    return SourceFile(name, os.fspath(entry), 0, entry.stat().st_size if entry.is_file() else 0)


def folder_files(folder: str | Path, name: str) -> Iterator[SourceFile]:
    """The files in and below a folder that is called `name`."""
    for entry in visible_entries(folder):
        if entry.is_dir():
            yield from folder_files(entry.path, f"{name}/{entry.name}")
        else:
            yield file_on_disk(entry, f"{name}/{entry.name}")


def find_pictures(folder: str | Path) -> Iterator[str]:
    return (file.path for file in folder_files(folder, "") if is_picture_name(file.base_name))


def tar_files(archive: SourceFile) -> list[SourceFile]:
    """The members of an uncompressed tar, which may itself lie in one. Nothing is unpacked."""
    with Path(archive.path).open("rb") as file:
        try:
            members = _members(file, archive.offset, archive.offset + archive.size)
        except (tarfile.TarError, ValueError, OverflowError, MemoryError, RecursionError) as error:
            raise DamagedFileError(
                f"{archive.name}: cut off, corrupt or not an uncompressed tar archive ({error})"
            ) from error
    files = []
    for member in members:
        parts = PurePosixPath(member.name).parts
        if not member.isdir() and not any(map(is_hidden, parts)):
            size = member.size if member.isreg() and not member.issparse() else 0
            name = "/".join((archive.name, *parts))
            files.append(SourceFile(name, archive.path, member.offset_data, size))
    return sorted(files, key=lambda found: name_order(found.name))


def _members(file: IO[bytes], start: int, end: int) -> list[tarfile.TarInfo]:
    file.seek(start)  # tarfile reads on from here, and counts offsets from the file's start
    members, position = [], start
    with tarfile.open(fileobj=file, mode="r:") as tar:
        for member in tar:
            if member.size < 0 or not position < tar.offset <= end:
                raise ValueError(f"{member.name} does not fit in it")
            members.append(member)
            position = tar.offset
    # tarfile takes a damaged or missing header for the end of the archive.
    file.seek(position, io.SEEK_SET)
    if position + tarfile.BLOCKSIZE > end or any(file.read(tarfile.BLOCKSIZE)):
        raise ValueError(f"it breaks off at byte {position - start:,}")
    return members
