"""A run's folder: its lock, its checkpoint and its metrics."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch

from tonic_esimagenet import atomic_write, locked

from ..networks.checkpoint import FILE_NAME, FORMAT, VERSION, read_checkpoint

METRICS_NAME = "metrics.jsonl"


@dataclass
class Progress:
    """How far a run has come."""

    step: int = 0  # updates so far
    epoch_sums: list[float] = field(default_factory=lambda: [0.0] * 4)  # as `scores.score`
    epoch_seconds: float = 0.0
    history: list[dict[str, Any]] = field(default_factory=list)  # a line of metrics an epoch


@contextmanager
def claim(folder: Path) -> Iterator[None]:
    """Keep other runs out of the folder for the length of the block."""
    made = [path for path in (folder, *folder.parents) if not path.exists()]
    folder.mkdir(parents=True, exist_ok=True)
    try:
        with locked(folder / ".lock"):
            yield
    finally:
        with suppress(OSError):  # among pictures, an empty folder would be a class
            for path in made:
                path.rmdir()


def find_checkpoint(folder: Path) -> dict[str, Any] | None:
    if (folder / FILE_NAME).exists():
        return read_checkpoint(folder / FILE_NAME)
    if (folder / METRICS_NAME).exists():
        raise ValueError(f"{folder} holds another run's {METRICS_NAME}: choose another folder")
    return None


def write_checkpoint(folder: Path, **parts: Any) -> None:
    with atomic_write(folder / FILE_NAME) as file:
        try:
            torch.save({"format": FORMAT, "version": VERSION, **parts}, file)
        except RuntimeError as error:  # how torch reports a full disk
            raise error.__context__ if isinstance(error.__context__, OSError) else error from None


def write_metrics(folder: Path, history: list[dict[str, Any]]) -> None:
    path = folder / METRICS_NAME
    text = "".join(json.dumps(line) + "\n" for line in history).encode()
    if history and not (path.exists() and path.read_bytes() == text):
        with atomic_write(path) as file:
            file.write(text)
