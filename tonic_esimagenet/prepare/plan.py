"""The pictures that `convert` is to work through, each with its sample's name."""

import errno
import hashlib
import pickle
import random
import re
import sqlite3
import unicodedata
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress

import deflate

from .._support.workers import Progress
from ..pictures.files import SourceFile
from ..pictures.layouts import Source
from .chunks import Chunk, Item, chunked, is_probed

_MAX_STEM_LENGTH = 100
_TABLE = "CREATE TABLE plan (split TEXT, name TEXT COLLATE NOCASE, item BLOB, UNIQUE (split, name))"


class Plan:
    """It waits in a temporary database: listing is slow, and a million names fill the memory."""

    def __init__(self, source: Source, database: sqlite3.Connection, progress: bool) -> None:
        self._database, self._splits, self.total = database, list(source.splits), 0
        database.execute(_TABLE)
        digest = hashlib.sha256()
        with Progress("listing", None, progress, unit=" pictures", leave=False) as bar:
            for split in self._splits:
                for position, (file, label) in enumerate(source.pictures(split)):
                    self._add(split, position, file, label)
                    digest.update(ascii((split, file.name, file.size, label)).encode())
                    if is_probed(self.total):
                        with suppress(OSError, ValueError):  # its turn comes to be reported
                            digest.update(b"%d" % deflate.crc32(file.read()))
                    self.total += 1
                    bar.update()
        self.digest = digest.hexdigest()

    def chunks(self) -> Iterator[Chunk]:
        for split in self._splits:
            # The plus keeps SQLite from the index on names, and so from sorting.
            yield from chunked(split, self._items("+split = ? ORDER BY rowid", split))

    def spread(self, most: int) -> Iterator[Item]:
        """Pictures from all over the source, the same ones each time."""
        for row in random.Random(0).sample(range(1, self.total + 1), min(most, self.total)):
            yield from self._items("rowid = ?", row)

    def _items(self, condition: str, value: str | int) -> Iterator[Item]:
        query = f"SELECT name, item FROM plan WHERE {condition}"
        for name, item in self._database.execute(query, [value]):
            file, label = pickle.loads(item)  # our own, from a file that has no name
            yield Item(file.name, name, label, file)

    def _add(self, split: str, position: int, file: SourceFile, label: int) -> None:
        """Name a sample after its picture, in letters that every list reader and system takes."""
        letters = unicodedata.normalize("NFKD", file.base_name.rpartition(".")[0])
        stem = re.sub(r"[^A-Za-z0-9_-]+", "_", re.sub("[\u0300-\u036f]", "", letters))
        folder = f"class{label}/" if split == "train" else ""
        name = folder + (stem.strip("_-")[:_MAX_STEM_LENGTH] or "picture")
        insert, item = "INSERT OR IGNORE INTO plan VALUES (?, ?, ?)", pickle.dumps((file, label))
        while not self._database.execute(insert, (split, f"{name}.npz", item)).rowcount:
            name += f"_{position}"


@contextmanager
def open_plan(source: Source, progress: bool) -> Iterator[Plan]:
    try:
        with closing(sqlite3.connect("")) as database:
            yield Plan(source, database, progress)
    except sqlite3.OperationalError as error:
        cause = f"the list of pictures does not fit ({error})"
        raise OSError(errno.ENOSPC, cause, "the temporary folder, which TMPDIR names") from error
