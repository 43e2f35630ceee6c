"""Classes and splits that tables give to pictures which lie side by side."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from .._support.errors import Skipped
from .files import SourceFile
from .labels import row_classes
from .refusals import some
from .rows import Row, match_rows
from .tables import UnclearTableError, read_table

Labelled = list[tuple[SourceFile, str]]


class Listed:
    """Labels each split's pictures, and holds a line to one picture across the splits."""

    def __init__(self) -> None:
        self._owners: dict[Row, str | None] = {}  # the picture that a line labels

    def label(
        self,
        pictures: Sequence[SourceFile],
        tables: dict[Path, str | None],
        splits: Sequence[str],
        folder_ids: Sequence[str],
    ) -> dict[str, Labelled]:
        """The pictures that `tables` put into each of `splits`, with their class ids.

        A line's split is in its own cell, or else is its table's, or else the first of `splits`.
        `folder_ids` are the training classes, if folders gave them.
        """
        names, rows, unclear = [file.name for file in pictures], defaultdict(list), None
        for path, own in tables.items():
            try:
                for row in read_table(path, names, folder_ids) if own in (None, *splits) else []:
                    # A table for all says nothing of a test folder, whose names may recur.
                    rows[row.split or own or splits[0].replace("test", "")].append(row)
            except UnclearTableError as error:
                if own in ("train", "val"):
                    raise
                unclear = error
        if own_rows := [row for row in rows["train"] if row.split or tables[row.path]]:
            rows["train"] = own_rows  # dev.csv beside train.csv is no training data
        found: dict[str, Labelled] = {}
        for split in splits:
            if split == "test" and ("val" in found or len({r.label for r in rows[split]}) < 2):
                continue  # it is not needed, or has only a stand-in for labels
            pairs = zip(pictures, match_rows(rows[split], names), strict=True)
            if matched := [(file, row) for file, row in pairs if row]:
                ids = row_classes(rows[split], folder_ids) if folder_ids else {}
                found[split] = [(file, ids.get(row.label, row.label)) for file, row in matched]
                self._note(rows[split], matched)
        if unclear and not found and splits[0] != "test":
            raise unclear
        taken: dict[str, str] = {}
        for split, labelled in found.items():
            for file, _ in labelled:
                if taken.setdefault(file.name, split) != split:
                    raise ValueError(
                        f"{some(path.name for path in tables)}: {file.name} is listed both for "
                        f"{taken[file.name]} and for {split}"
                    )
        return found

    def _note(self, rows: list[Row], matched: list[tuple[SourceFile, Row]]) -> None:
        for row in rows:
            self._owners.setdefault(row, None)
        for file, row in matched:
            if self._owners[row] not in (None, file.name):
                raise ValueError(
                    f"{row.place}: {row.name[:80]} may be {self._owners[row]} or {file.name}; "
                    "write each name with its folder and extension"
                )
            self._owners[row] = file.name

    def unused(self) -> Iterator[Skipped]:
        used = {row.name for row, owner in self._owners.items() if owner is not None}
        for row in self._owners:
            if row.name not in used:
                yield Skipped(row.name, f"listed in {row.path.name}, but not there", False)


def check_folders_agree(
    tables: Iterable[Path], files: Iterable[SourceFile], folders: Collection[str]
) -> None:
    """Refuse a table that gives several labels to `files`, which lie in one folder."""
    names = None
    for path in tables:
        names = names or [file.name for file in files]
        labels = set()
        with suppress(ValueError):  # a table beside class folders need not be about labels
            rows = [row for row in read_table(path, names, folders, headed=True) if row.label]
            labels = {row.label for row in match_rows(rows, names) if row}
        if len(labels) > 1 and not labels & set(folders):
            raise ValueError(
                f"{path} has the classes {some(sorted(labels))}, and the folders are "
                f"{some(folders)}: move the table away to use the folders, or put all pictures in "
                "one folder to use the table"
            )
