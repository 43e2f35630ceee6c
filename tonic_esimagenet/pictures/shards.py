"""Shards that mix the classes: WebDataset's tars and the Hugging Face hub's parquet files."""

import pickle
import re
import tarfile
import zlib
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path

from .._support.errors import DamagedFileError, Skipped
from .._support.lines import open_text
from .classes import class_names, imagenet_ids
from .files import SourceFile, file_on_disk, folder_files, tar_files
from .folders import (
    first_data_file,
    is_parquet_name,
    is_picture_name,
    is_tar_name,
    loose_picture,
    number_order,
    visible_entries,
)
from .labels import NoLabelsError
from .refusals import some
from .splits import split_named

_WORDNET_ID = re.compile(r"(?<![A-Za-z0-9])n\d{8}(?!\d)")
_SHARD_NAME = re.compile(
    r"(.*(shard|train|val|validation|test)[-_.]\d{2,}(-of-\d+)?|0\d{3,})\.tar", re.I
)
_SHARD_NUMBER = re.compile(r"(train|val|test)[^/]*$|(?![^/]*(train|val|test))[^/]*$", re.I)
_ONE_OF = re.compile(r"-\d+-of-(\d+)")
_MOST_LABEL_BYTES = 256


def find_shards(root: Path) -> list[SourceFile]:
    """The shards in and below `root`, if that is how it holds its pictures."""
    if not root.is_dir():
        is_shard = is_parquet_name(root.name) or _is_webdataset(root)
        return [file_on_disk(root, root.name)] if is_shard else []
    found = _first_files(root)
    folders = sum(is_picture_name(path.name) for path in found)  # of pictures
    parquet = [path.name for path in found if is_parquet_name(path.name)]
    # Parquet that is not named as the hub's may only describe pictures in folders.
    if any(map(_ONE_OF.search, parquet)) or (parquet and not folders and not loose_picture(root)):
        is_wanted = is_parquet_name
    elif any(_is_webdataset(path) for path in found if folders < 2 or path.parent == root):
        is_wanted = is_tar_name
    else:
        return []
    files = (file for file in folder_files(root, "") if is_wanted(file.name))
    return sorted((f._replace(name=f.name[1:]) for f in files), key=lambda f: number_order(f.name))


def _first_files(folder: Path) -> list[Path]:
    """Its parquet files and first tar, and a file from each folder in it, below any wrappers."""
    entries = visible_entries(folder)
    own = [e for e in entries if is_parquet_name(e.name)]
    own += [e for e in entries if is_tar_name(e.name)][:1]
    inner = {e.path: file for e in entries if e.is_dir() and (file := first_data_file(Path(e)))}
    below = _first_files(Path(*inner)) if len(inner) == 1 and not own else []
    return below or [*map(Path, own), *inner.values()]


def _is_webdataset(path: Path) -> bool:
    if not (is_tar_name(path.name) and path.is_file()):
        return False
    names = []
    with suppress(Exception), tarfile.open(path, "r:") as tar:  # `tar_files` reports the damage
        names = [member.name for member in islice(tar, 16) if member.isfile()]
    keys = {name.rpartition(".")[0] for name in names}
    is_paired = path.stem[-1].isdecimal() and 2 * len(keys) <= len(names) > 0  # as with .json
    return (
        is_paired
        or bool(_SHARD_NAME.fullmatch(path.name))
        or any(n.endswith(".cls") for n in names)
    )


def _webdataset_pictures(shard: SourceFile) -> Iterator[tuple[SourceFile, str]]:
    """A sample is the members whose names differ only in their extension."""
    members, labels = tar_files(shard), dict[str, str]()
    with Path(shard.path).open("rb", buffering=0) as file:
        for member in members:
            if member.name.endswith(".cls"):
                file.seek(member.offset)
                label = file.read(min(member.size, _MOST_LABEL_BYTES)).strip()
                if not (text := label.decode(errors="replace")).isprintable() or "\ufffd" in text:
                    raise DamagedFileError(f"{member.name}: expected a label; found {label[:20]!r}")
                if labels.setdefault(member.name[:-4], text) != text:
                    raise DamagedFileError(f"{member.name} stands twice, with two labels")
    seen: dict[str, str] = {}
    for member in members:
        if is_picture_name(member.base_name):
            key = member.name.rpartition(".")[0]
            if key in labels and seen.setdefault(key, member.name) != member.name:
                raise ValueError(f"{seen[key]} and {member.base_name} are one sample: keep one")
            yield member, "" if labels.get(key) == "-1" else labels.get(key, "")


class Shards:
    """The labelled pictures of some shards. Each is listed once, and kept compressed."""

    def __init__(self, root: Path, shards: list[SourceFile]) -> None:
        self.skipped: list[Skipped] = []
        self.splits: dict[str, list[bytes]] = {}
        self._labels: set[str] = set()
        self._hints: dict[str, set[str]] = defaultdict(set)  # WordNet ids in each label's names
        self._first_picture_label: str | None = None
        groups: dict[str, list[SourceFile]] = defaultdict(list)
        for shard in shards:
            named = filter(None, map(split_named, reversed(shard.name.split("/"))))
            groups[next(named, "")].append(shard)
        used = []
        for split in ("train", "val", "test") if any(groups) else ("",):
            is_needed = split in groups and not (split == "test" and "val" in self.splits)
            if is_needed and (listed := self._list(groups[split])):
                self.splits["train" if split in ("train", "") else "val"] = listed
                used += groups.pop(split)
        if not self.splits:
            raise NoLabelsError(
                f"the shards in {root}, such as {shards[0].name}, have no labels: expected a .cls "
                "file beside each picture of a tar, or a column 'label' in a parquet file"
            )
        for shard in chain(*groups.values()):
            reason = "a shard beside the splits, or unlabelled"
            self.skipped.append(Skipped(shard.name, reason, False))
        self._ids = self._class_ids(root, used)
        self.class_ids = list(self._ids.values())

    def pictures(self, split: str) -> Iterator[tuple[SourceFile, str | None]]:
        """A split's pictures in their stored order, each with its class id if it has one."""
        for listed in self.splits[split]:
            for file, label in pickle.loads(zlib.decompress(listed)):
                yield file, self._ids.get(label)

    def _list(self, shards: list[SourceFile]) -> list[bytes]:
        """Each shard's pictures and labels, or nothing if there is no label at all."""
        if len(sets := {_SHARD_NUMBER.sub("", shard.name): shard.name for shard in shards}) > 1:
            raise ValueError(
                f"{some(sets.values())} are of different datasets: give the folder of one"
            )
        if (of := _ONE_OF.search(shards[0].name)) and len(shards) < int(of[1]):
            reason = f"only {len(shards)} of the {int(of[1])} such shards are there"
            self.skipped.append(Skipped(shards[0].name, reason, False))
        listed, labels = [], set()
        for shard in shards:
            if not Path(shard.path).exists():
                shard.check_random_access()
            if is_parquet_name(shard.name):
                from .parquet import parquet_pictures as read  # only these need pyarrow
            else:
                read = _webdataset_pictures
            pictures = list(read(shard))
            listed.append(zlib.compress(pickle.dumps(pictures), 1))
            for file, label in pictures:
                labels.add(label)
                if label and (hint := _WORDNET_ID.search(file.base_name)):
                    self._hints[label].add(hint[0])
                if file.base_name.startswith("ILSVRC2012_val_00000001"):
                    self._first_picture_label = label
        self._labels |= labels - {""}
        return listed if labels - {""} else []

    def _class_ids(self, root: Path, shards: list[SourceFile]) -> dict[str, str]:
        """Each label's class id, in the classes' order."""
        imagenet = {str(label): id_ for label, id_ in enumerate(imagenet_ids())}
        if names := _stored_names(root, shards):
            if strays := self._labels - set(map(str, range(len(names)))):
                raise DamagedFileError(
                    f"{root} names {len(names)} classes, but has the label {min(strays)}"
                )
            counts = Counter(names)
            ids = [name if counts[name] == 1 else f"{name} {n}" for n, name in enumerate(names)]
            return imagenet if _are_imagenets(names) else {str(n): id_ for n, id_ in enumerate(ids)}
        if self._hints:
            is_imagenet = all(hints == {imagenet.get(n)} for n, hints in self._hints.items())
        else:
            name = f"{root.name}/{shards[0].name}".lower()
            is_named = re.search("imagenet|ilsvrc", name) or self._first_picture_label is not None
            is_whole = len(self._labels) == len(imagenet)
            is_imagenet = bool(re.search(r"imagenet.?1k", name) or (is_named and is_whole))
        hinted = {label: min(hints) for label, hints in self._hints.items() if len(hints) == 1}
        is_usual = self._labels <= imagenet.keys() and self._first_picture_label in (None, "65")
        if is_imagenet and is_usual:
            classes = {label: imagenet[label] for label in self._labels}
        elif len(set(hinted.values())) == len(self._labels):
            classes = hinted
        else:
            classes = {label: label for label in self._labels}
        return dict(sorted(classes.items(), key=lambda pair: (number_order(pair[1]), pair[1])))


def _stored_names(root: Path, shards: list[SourceFile]) -> list[str] | None:
    if is_parquet_name(shards[0].name):
        from .parquet import parquet_class_names

        names = parquet_class_names(shards[0])
        for shard in shards[1:]:
            if parquet_class_names(shard) != names:
                raise ValueError(
                    f"{shard.name} and {shards[0].name} name their classes differently"
                )
        return names
    if not (root / "classnames.txt").is_file():
        return None
    with open_text(root / "classnames.txt") as file:
        return [line.strip() for line in file.read().rstrip().split("\n")]


def _are_imagenets(names: list[str]) -> bool:
    """The hub writes "tench, Tinca tinca". Lists word some classes differently, but few."""
    ours = [name.lower() for name in class_names(imagenet_ids())]
    theirs = [name.lower().replace("_", " ").split(",")[0] for name in names]
    return len(ours) == len(theirs) and 2 * sum(map(str.__eq__, ours, theirs)) > len(ours)
