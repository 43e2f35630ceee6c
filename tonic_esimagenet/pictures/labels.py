"""The classes of validation pictures that lie side by side, from any of ImageNet's label files."""

import io
import re
import tarfile
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from .._support.errors import DamagedFileError
from .._support.lines import open_text
from .classes import imagenet_ids
from .folders import composed, number_order
from .rows import Row, match_rows
from .splits import split_named
from .tables import find_tables, read_table

DEVKIT = "ILSVRC2012_devkit_t12"
_GROUND_TRUTH = "ILSVRC2012_validation_ground_truth.txt"
_USUAL_NAMES = (
    "LOC_val_solution.csv",
    f"{DEVKIT}.tar.gz",
    DEVKIT,
    "imagenet_2012_validation_synset_labels.txt",
    "val.txt",
    "val_annotations.txt",
    _GROUND_TRUTH,
)
_NUMBERED = re.compile(r"ILSVRC2012_val_(\d{8})", re.IGNORECASE)
_FIRST_PICTURE = "ILSVRC2012_val_00000001"
_FIRST_PICTURE_IN_DEVKIT = ("489", "490")  # counted from 0 or 1; it is 65 in the sorted ids
_MAX_DEVKIT_MEMBER_BYTES = 2**24


class NoLabelsError(FileNotFoundError):
    """There are pictures, but nothing gives their classes."""


def find_label_file(folders: Iterable[Path]) -> Path | None:
    places = [folder / name for folder in folders for name in _USUAL_NAMES]
    return next((path for path in places if path.exists()), None)


def picture_classes(path: Path, names: Sequence[str], train_ids: Sequence[str]) -> list[str]:
    """The class id of each picture in `names`, which are sorted, according to `path`."""
    if path.is_dir():
        path = path / "data" / _GROUND_TRUTH
    if path.name.endswith((".tar.gz", ".tgz", ".tar")):
        return _by_position(path, _from_devkit_archive(path), names)
    with open_text(path) as file:
        texts = (composed(line.strip(' \t\n,;"')) for line in file)
        lines = {number: text for number, text in enumerate(texts, 1) if text}
    if not lines:
        raise DamagedFileError(f"{path}: the list is empty")
    entries, known = list(lines.values()), {*imagenet_ids(), *train_ids}
    if entries[0] not in known and any(re.search(r"[\s,;]", entry) for entry in entries[:20]):
        return _by_name(path, names, train_ids)
    if max(lines) - min(lines) >= len(lines) != len(names):
        raise DamagedFileError(f"{path}: an empty line, where each line is one picture's class")
    if entries[0].isdecimal():
        meta = path.with_name("meta.mat")
        if not meta.exists():
            raise ValueError(
                f"{path} holds bare numbers, which may be the devkit's ids or positions in the "
                "sorted WordNet ids: put the devkit's meta.mat beside it, or give the devkit "
                "itself, or a list of names and WordNet ids"
            )
        return _by_position(path, _from_devkit(path, entries, meta.read_bytes()), names)
    for number, entry in lines.items():
        if entry not in known:
            raise DamagedFileError(f"{path}, line {number}: {entry[:80]!r} is not a known class")
    return _by_position(path, entries, names)


def _by_name(path: Path, names: Sequence[str], train_ids: Sequence[str]) -> list[str]:
    rows = read_table(path, names, train_ids)
    ids = row_classes(rows, train_ids) if train_ids or _are_numbers(rows) else {}
    classes = []
    for name, row in zip(names, match_rows(rows, names), strict=True):
        if row is None:
            raise ValueError(f"{path} has no line for {name.rpartition('/')[2]}")
        classes.append(ids.get(row.label, row.label))
    return classes


def _are_numbers(rows: Sequence[Row]) -> bool:
    return any(row.label.isdecimal() for row in rows)


def row_classes(rows: Sequence[Row], train_ids: Sequence[str]) -> dict[str, str]:
    """The class of each label: a training class, or all are positions in them or in ImageNet's."""
    by_number = {str(label): id_ for label, id_ in enumerate(train_ids or imagenet_ids())}
    classes = {id_: id_ for id_ in (*imagenet_ids(), *train_ids)}
    labels = {row.label for row in rows}
    if rows[0].label.isdecimal() and train_ids and list(train_ids) != imagenet_ids():
        stated = _training_numbers(rows[0].path.parent, train_ids)
        if labels <= stated.keys():
            return stated
        by_number = by_number if stated.items() <= by_number.items() else stated
    if labels <= classes.keys():
        if labels <= by_number.keys() and any(by_number[label] != label for label in labels):
            raise ValueError(
                f"{rows[0].path}: its numbers may be the names of the class folders or their "
                "positions; put the validation pictures in class folders"
            )
    elif rows[0].label.isdecimal():  # even where a class has a number for its name
        padded = {id_.lstrip("0") or "0": id_ for id_ in train_ids if id_.isdecimal()}
        if labels <= padded.keys() and any(by_number.get(n) != padded[n] for n in labels):
            raise ValueError(
                f"{rows[0].path}: write its numbers as the class folders have them, such as "
                f"{train_ids[0]}, or they may be positions"
            )
        classes = by_number
    for row in rows:
        if _FIRST_PICTURE in row.name and row.label in _FIRST_PICTURE_IN_DEVKIT:
            raise ValueError(
                f"{row.place}: {row.label} is the devkit's number for this picture, not its "
                "position in the sorted WordNet ids: give the devkit itself as the labels"
            )
        if row.label not in classes:
            raise DamagedFileError(
                f"{row.place}: expected a training class on every line, or on every line a label "
                f"from 0 to {len(by_number) - 1}; found {row.label[:80]!r}"
            )
    return classes


def _training_numbers(folder: Path, train_ids: Sequence[str]) -> dict[str, str]:
    """The number that a table of training pictures gives to each class folder, if it gives one."""
    known = set(train_ids)
    for path in find_tables([folder]):
        with suppress(ValueError):  # it need not be about labels
            pairs = {
                (row.label, part)
                for row in (
                    read_table(path, [], known) if split_named(path.stem) == "train" else []
                )
                for part in row.name.replace("\\", "/").split("/")[-2:-1]
                if part in known and row.label.isdecimal()
            }
            if pairs and len(pairs) == len(dict(pairs)) == len({part for _, part in pairs}):
                return dict(pairs)
    return {}


def _by_position(path: Path, classes: list[str], names: Sequence[str]) -> list[str]:
    """A class a line: line n is ImageNet's validation picture n, or else the nth picture."""
    names = [name.rpartition("/")[2] for name in names]
    numbers = [int(match[1]) for name in names if (match := _NUMBERED.match(name))]
    if len(numbers) == len(names) and min(numbers) >= 1 and max(numbers) <= len(classes):
        return [classes[number - 1] for number in numbers]
    if numbers or len(classes) != len(names):
        raise ValueError(
            f"{path}: its {len(classes):,} lines do not fit the {len(names):,} pictures"
        )
    by_number = sorted(names, key=number_order)
    if by_number != names and not _count_up(by_number):
        first, second = next(p for p in zip(by_number, names, strict=True) if p[0] != p[1])
        raise ValueError(
            f"{path} names no pictures, and {first} may come before or after {second}: "
            "write each picture's name before its class"
        )
    return list(map(dict(zip(by_number, classes, strict=True)).__getitem__, names))


def _count_up(names: list[str]) -> bool:
    """Whether the names differ only in a number that runs from 0 or 1, as the lines' does."""
    stems = [name.rpartition(".")[0] for name in names]
    return any(
        all(
            stem == f"{stems[0][:at]}{int(first) + n}{stems[0][at + 1 :]}"
            for n, stem in enumerate(stems)
        )
        for at, first in enumerate(stems[0])
        if first in "01"
    )


def _from_devkit_archive(path: Path) -> list[str]:
    found = {}
    with path.open("rb") as file:
        try:
            with tarfile.open(fileobj=file) as tar:
                for member in tar:
                    name = member.name.rpartition("/")[2]
                    if name in (_GROUND_TRUTH, "meta.mat") and (data := tar.extractfile(member)):
                        found[name] = data.read(_MAX_DEVKIT_MEMBER_BYTES)
            entries, meta = found[_GROUND_TRUTH].decode().split(), found["meta.mat"]
        except Exception as error:  # tarfile, gzip and zlib each raise their own
            raise DamagedFileError(f"{path}: not ImageNet's devkit ({error!r})") from error
    return _from_devkit(path, entries, meta)


def _from_devkit(path: Path, entries: list[str], meta: bytes) -> list[str]:
    from scipy.io import loadmat

    try:
        synsets = loadmat(io.BytesIO(meta), squeeze_me=True)["synsets"]
        ids = {str(int(s["ILSVRC2012_ID"])): str(s["WNID"]) for s in synsets.ravel()}
    except Exception as error:  # the reader raises many kinds
        raise DamagedFileError(f"{path}: its meta.mat is unreadable ({error!r})") from error
    for number, entry in enumerate(entries, 1):
        if entry not in ids:
            raise DamagedFileError(f"{path}, line {number}: {entry[:80]!r} is not in meta.mat")
    return [ids[entry] for entry in entries]
