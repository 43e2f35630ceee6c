"""The classes of validation pictures that lie side by side, from any of ImageNet's label files."""

import io
import re
import tarfile
from collections.abc import Iterable, Sequence
from itertools import chain
from pathlib import Path

from .._support.errors import DamagedFileError
from .._support.lines import read_lines
from .classes import imagenet_ids
from .folders import is_picture_name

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
_EXTENSION = re.compile(r"\.[A-Za-z]{3,4}$")
_FIRST_PICTURE = "ilsvrc2012_val_00000001"
_FIRST_PICTURE_IN_DEVKIT = ("489", "490")  # counted from 0 or 1; it is 65 in the sorted ids
_MAX_DEVKIT_MEMBER_BYTES = 2**24


def find_label_file(folders: Iterable[Path]) -> Path | None:
    places = [folder / name for folder in folders for name in _USUAL_NAMES]
    return next((path for path in places if path.exists()), None)


def picture_classes(path: Path, names: Sequence[str], train_ids: Sequence[str]) -> list[str]:
    """The class id of each picture in `names`, which are sorted, according to `path`."""
    if path.is_dir():
        path = path / "data" / _GROUND_TRUTH
    if path.name.endswith((".tar.gz", ".tgz", ".tar")):
        return _by_position(path, _from_devkit_archive(path), names)
    numbered = enumerate(map(str.split, chain.from_iterable(read_lines(path))), 1)
    lines = [(number, fields) for number, fields in numbered if fields]
    if not lines:
        raise DamagedFileError(f"{path}: the list is empty")
    if len(lines[0][1]) > 1:
        return _by_name(path, lines, names, train_ids)
    entries = [" ".join(fields) for _, fields in lines]
    if entries[0].isdecimal():
        meta = path.with_name("meta.mat")
        if not meta.exists():
            raise ValueError(
                f"{path} holds bare numbers, which may be the devkit's ids or positions in the "
                "sorted WordNet ids: put the devkit's meta.mat beside it, or give the devkit "
                "itself, or a list of names and WordNet ids"
            )
        return _by_position(path, _from_devkit(path, entries, meta.read_bytes()), names)
    known = {*imagenet_ids(), *train_ids}
    for (number, _), entry in zip(lines, entries, strict=True):
        if entry not in known:
            raise DamagedFileError(f"{path}, line {number}: {entry[:80]!r} is not a known class")
    return _by_position(path, entries, names)


def _by_name(
    path: Path, lines: list[tuple[int, list[str]]], names: Sequence[str], train_ids: Sequence[str]
) -> list[str]:
    """Lines of a name and then a class id, or a position in the sorted class ids."""
    by_number = {str(label): id_ for label, id_ in enumerate(train_ids or imagenet_ids())}
    known = {*imagenet_ids(), *train_ids}
    classes: dict[str, str] = {}
    lines = [(number, _with_whole_name(fields)) for number, fields in lines]
    labels = {fields[1] for _, fields in lines if len(fields) > 1 and fields[1].isdecimal()}
    if not labels <= known:  # positions, even where a class has a number for its name
        known -= labels
    elif labels <= by_number.keys() and any(by_number[label] != label for label in labels):
        raise ValueError(
            f"{path}: its numbers may be the names of the class folders or their positions; "
            "put the validation pictures in class folders"
        )
    for number, (name, *rest) in lines:
        label, key = rest[0] if rest else "", _key(name)
        if number == lines[0][0] and label not in known and not label.isdecimal():
            continue  # a header, as in Kaggle's file
        if key == _FIRST_PICTURE and label in _FIRST_PICTURE_IN_DEVKIT:
            raise ValueError(
                f"{path}, line {number}: {label} is the devkit's number for this picture, not its "
                "position in the sorted WordNet ids: give the devkit itself as the labels"
            )
        class_id = label if label in known else by_number.get(label)
        if class_id is None:
            raise DamagedFileError(
                f"{path}, line {number}: expected a name and then a class id or a label from 0 "
                f"to {len(by_number) - 1}; found {label[:80]!r}"
            )
        if classes.setdefault(key, class_id) != class_id:
            raise DamagedFileError(f"{path}, line {number}: a second class for {name[:80]}")
    for name in names:
        if _key(name) not in classes:
            raise ValueError(f"{path} has no line for {name}")
    return [classes[_key(name)] for name in names]


def _with_whole_name(fields: list[str]) -> list[str]:
    """A name with spaces in it reaches up to its extension."""
    end = next((n for n, field in enumerate(fields, 1) if is_picture_name(field)), 1)
    return [" ".join(fields[:end]), *fields[end:]]


def _key(name: str) -> str:
    return " ".join(_EXTENSION.sub("", name.rpartition("/")[2]).lower().split())


def _by_position(path: Path, classes: list[str], names: Sequence[str]) -> list[str]:
    """A class a line: line n is ImageNet's validation picture n, or else the nth by name."""
    numbers = [int(match[1]) for name in names if (match := _NUMBERED.match(name))]
    if len(numbers) == len(names) and min(numbers) >= 1 and max(numbers) <= len(classes):
        return [classes[number - 1] for number in numbers]
    if numbers or len(classes) != len(names):
        raise ValueError(
            f"{path}: its {len(classes):,} lines do not fit the {len(names):,} pictures"
        )
    return classes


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
