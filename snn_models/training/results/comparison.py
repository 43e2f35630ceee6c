"""Runs side by side, with those that differ only in seed taken together."""

import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import takewhile
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ...networks.checkpoint import checkpoint_file, read_checkpoint
from ..settings.identity import UNNAMED
from .tables import as_csv, as_latex, as_text

Runs = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]
_SCORES = {"top1": ("top-1, %", 100, 1), "top5": ("top-5, %", 100, 1), "loss": ("loss", 1, 3)}
_SPLITS = ("val", "agreement", "train")
_LONGEST_NOTE = 40
_SEED_IN_NAME = re.compile(r"[-_. /=]*(?:seed|(?<![a-z])(?:s|run))?[-_ =]*\d+$", re.IGNORECASE)


@dataclass
class Group:
    """Runs with the same settings that have come equally far. A history has a line an epoch."""

    settings: dict[str, Any]
    name: str = ""
    runs: list[Path] = field(default_factory=list)
    histories: list[list[dict[str, Any]]] = field(default_factory=list)

    @property
    def epochs(self) -> int:
        return len(self.histories[0])

    @property
    def split(self) -> str:
        """The split whose scores are reported: the first of `_SPLITS` that the runs have."""
        return next(split for split in _SPLITS if split in self.histories[0][-1])

    def curve(self, split: str, score: str) -> tuple[np.ndarray, np.ndarray | None]:
        """The mean over the runs for each epoch, and the sample SD, which one run lacks."""
        values = np.array([[line[split][score] for line in lines] for lines in self.histories])
        return values.mean(0), values.std(0, ddof=1) if len(values) > 1 else None


@dataclass(frozen=True)
class Comparison:
    """`print` gives the table. Scores are the last epoch's: the best would flatter a run."""

    groups: list[Group]

    def summary(self) -> list[dict[str, Any]]:
        """A row of JSON values for each group, with the settings in which the groups differ."""
        keys = dict.fromkeys(key for group in self.groups for key in group.settings)
        differing = [k for k in keys if len({_text(g.settings.get(k)) for g in self.groups}) > 1]
        rows = []
        for group in self.groups:
            row: dict[str, Any] = {"name": group.name, "split": group.split}
            row |= {"runs": len(group.runs), "epochs": group.epochs}
            for score in _SCORES:
                mean, spread = group.curve(group.split, score)
                row[score] = float(mean[-1])
                row[f"{score}_sd"] = None if spread is None else float(spread[-1])
            row["settings"] = {key: group.settings.get(key) for key in differing if key != "epochs"}
            rows.append(row | {"folders": list(map(str, group.runs))})
        return rows

    def csv(self) -> str:
        rows = self.summary()
        keys = [key for key in rows[0] if key not in ("settings", "folders")]
        body = [[*map(row.get, keys), *map(_text, row["settings"].values())] for row in rows]
        return as_csv([[*keys, *rows[0]["settings"]], *body])

    def latex(self) -> str:
        return as_latex(self._cells(), 2)

    def __str__(self) -> str:
        notes = [
            ", ".join(f"{key} {_short(value)}" for key, value in row["settings"].items())
            for row in self.summary()
        ]
        table = as_text(self._cells(), 2)
        rows = [[group.name, note] for group, note in zip(self.groups, notes, strict=True)]
        return f"{table}\n\n{as_text([['name', 'differs in'], *rows], 2)}" if any(notes) else table

    def _cells(self) -> list[list[str]]:
        rows = [["name", "split", "runs", "epochs", *(head for head, *_ in _SCORES.values())]]
        for group, row in zip(self.groups, self.summary(), strict=True):
            planned = group.settings.get("epochs", group.epochs)
            epochs = f"{group.epochs}" + (f" of {planned}" if planned > group.epochs else "")
            rows.append([group.name, group.split, str(len(group.runs)), epochs])
            for score, (_, scale, digits) in _SCORES.items():
                values = (value for value in (row[score], row[f"{score}_sd"]) if value is not None)
                rows[-1].append(" ± ".join(f"{value * scale:.{digits}f}" for value in values))
        return rows


def compare(runs: Runs | Mapping[str, Runs]) -> Comparison:
    """The mean and SD of the scores over runs that differ only in seed.

    Args:
        runs: runs' folders or folders of runs, or a dictionary of them that makes and names the
            groups itself.
    """
    if isinstance(runs, Mapping):
        groups = [_named_group(str(name), members) for name, members in runs.items()]
    else:
        groups = _groups(runs)
        _give_names(groups)
    if not groups:
        raise ValueError("there are no runs to compare")
    return Comparison(groups)


class _Run(NamedTuple):
    folder: Path
    seed: int
    settings: dict[str, Any]  # all others
    history: list[dict[str, Any]]


def _groups(runs: Runs) -> list[Group]:
    alike: dict[str, dict[str, _Run]] = {}
    for file in _checkpoints(runs):
        content = read_checkpoint(file)
        if "progress" not in content:
            raise ValueError(f"{file} is an exported network, without scores: give its run")
        if not (history := content["progress"].get("history")):
            raise ValueError(f"{file.parent} has not finished an epoch yet")
        settings = UNNAMED | content["settings"] | content["data"]
        settings |= settings.pop("odg", None) or {}
        run = _Run(file.parent, settings.pop("seed"), settings, history)
        scores = [[line.get(split) for split in _SPLITS] for line in history]
        members = alike.setdefault(_text([settings, content["model"], len(history)]), {})
        members.setdefault(_text([run.seed, scores]), run)  # a copy would shrink the SD
    return [
        Group(part[0].settings, "", [run.folder for run in part], [run.history for run in part])
        for members in alike.values()
        for part in _with_distinct_seeds(list(members.values()))
    ]


def _checkpoints(runs: Runs) -> Iterator[Path]:
    for run in [runs] if isinstance(runs, str | os.PathLike) else runs:
        file = checkpoint_file(run)
        is_above = not file.exists() and Path(run).expanduser().is_dir()
        yield from (is_above and sorted(file.parent.rglob(file.name))) or [file]


def _with_distinct_seeds(runs: list[_Run]) -> list[list[_Run]]:
    """Runs of one seed with other scores differ in what no checkpoint holds, such as a transform.

    Then only their folders' names can tell which belong together.
    """
    if len({run.seed for run in runs}) == len(runs):
        return [runs]
    by_name: dict[str, list[_Run]] = {}
    for run in runs:
        by_name.setdefault(_SEED_IN_NAME.sub("", run.folder.resolve().as_posix()), []).append(run)
    if len(by_name) == 1:
        return [[run] for run in runs]
    return [part for named in by_name.values() for part in _with_distinct_seeds(named)]


def _named_group(name: str, runs: Runs) -> Group:
    parts = _groups(runs)
    if len({(part.epochs, part.split) for part in parts}) != 1:
        raise ValueError(f"{name!r} needs runs with equally many epochs, all validated or none")
    shared = {
        key: value if all(part.settings.get(key) == value for part in parts) else "varies"
        for key, value in parts[0].settings.items()
    }
    shared["epochs"] = max(part.settings["epochs"] for part in parts)
    folders = [run for part in parts for run in part.runs]
    return Group(shared, name, folders, [lines for part in parts for lines in part.histories])


def _give_names(groups: list[Group]) -> None:
    """A group's folder without its seed, or else all its folders, below what all runs share."""
    paths = [[run.resolve().parts for run in group.runs] for group in groups]
    levels = zip(*(parts[:-1] for group in paths for parts in group), strict=False)
    shared = len(list(takewhile(lambda level: len(set(level)) == 1, levels)))
    folders = [["/".join(parts[shared:]) for parts in group] for group in paths]
    stems = []
    for names, parts in zip(folders, paths, strict=True):
        found = {_SEED_IN_NAME.sub("", name, count=1) or parts[0][shared - 1] for name in names}
        stems.append(found.pop() if len(found) == 1 < len(names) else "")
    for group, stem, names in zip(groups, stems, folders, strict=True):
        is_clear = stem and stems.count(stem) == 1 and [stem] not in folders
        group.name = stem if is_clear else ", ".join(names)


def _short(value: Any) -> str:
    text = _text(value)
    return text if len(text) <= _LONGEST_NOTE else f"{text[: _LONGEST_NOTE - 3]}..."


def _text(value: Any) -> str:
    value = "none" if value is None else value
    return value if isinstance(value, str) else json.dumps(value, sort_keys=True, default=str)
