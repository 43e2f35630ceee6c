"""The files of a picture source, in folders or inside tar archives, in a fixed order."""

import hashlib
import io
import os
import pickle
import tarfile
from array import array
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import IO, Any, NamedTuple

import deflate
from PIL import Image

from .._support.errors import DamagedFileError
from .decoding import read_picture
from .folders import is_hidden, is_picture_name, name_order, visible_entries

MAX_FILE_BYTES = 2**30
_DIGESTED_BYTES = 2**30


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
            cause = "it is over 1 GiB" if self.size else "it is empty, or a link to nothing"
            raise DamagedFileError(f"{self.name}: {cause}")
        with open(self.path, "rb") as file:  # noqa: PTH123
            file.seek(self.offset)
            return file.read(self.size)

    def picture(self) -> Image.Image:
        return read_picture(io.BytesIO(self.read()), self.name)

    def check_random_access(self) -> None:
        """Refuse what would stop a run in the middle of an epoch."""
        if not self.size and not Path(self.path).exists():
            raise FileNotFoundError(f"{self.path} is a link to nothing: mend it or remove it")


class FileList(Sequence[SourceFile]):
    """Files in one buffer, because forked workers would each copy a million objects."""

    def __init__(self, files: Iterable[SourceFile] = ()) -> None:
        self._buffer, self._starts = bytearray(), array("q", [0])
        for file in files:
            self.append(file)

    def append(self, file: SourceFile) -> None:
        self._buffer += pickle.dumps(file)
        self._starts.append(len(self._buffer))

    def __len__(self) -> int:
        return len(self._starts) - 1

    def __getitem__(self, index: Any) -> Any:
        row = range(len(self))[index]
        return pickle.loads(self._buffer[self._starts[row] : self._starts[row + 1]])


def digest_files(files: Iterable[SourceFile], labels: Iterable[int]) -> str:
    """A hash of each file's name, label, size, and content or time of last change.

    Content survives any copy, but ImageNet's takes long to read: past a GiB, times stand for it.
    """
    digest, total = hashlib.sha256(), 0
    for file, label in zip(files, labels, strict=True):
        total, mark = total + file.size, None
        with suppress(OSError, DamagedFileError):  # it is reported when its turn comes
            is_read = total <= _DIGESTED_BYTES
            mark = deflate.crc32(file.read()) if is_read else int(Path(file.path).stat().st_mtime)
        digest.update(ascii((file.name, int(label), file.size, mark)).encode())
    return digest.hexdigest()


def readable_pictures(files: Iterable[SourceFile]) -> Iterator[Image.Image]:
    for file in files:
        with suppress(OSError, ValueError):  # it is reported when its turn comes
            yield file.picture()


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
