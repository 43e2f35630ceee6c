"""A run's folder: its checkpoint, its metrics, and the rules that keep them safe."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import filelock
import torch

from tonic_esimagenet import atomic_write

from ..networks.checkpoint import FILE_NAME, FORMAT, VERSION, read_checkpoint

METRICS_NAME = "metrics.jsonl"


@dataclass
class Progress:
    """How far a run has come."""

    step: int = 0
    epoch_sums: list[float] = field(default_factory=lambda: [0.0] * 4)  # as `scores.score`
    epoch_seconds: float = 0.0
    history: list[dict[str, Any]] = field(default_factory=list)  # a line of metrics an epoch


@contextmanager
def claim(folder: Path) -> Iterator[None]:
    """Keep other runs out of the folder for the length of the block."""
    folder.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(folder / ".lock", timeout=0)
    try:
        lock.acquire()
    except filelock.Timeout:
        raise ValueError(f"{folder} is in use by a run that is still going") from None
    try:
        yield
    finally:
        lock.release()


def find_checkpoint(folder: Path, data: dict[str, Any], settings: dict[str, Any]) -> Any:
    """The checkpoint to go on from, if there is one. Any other run in the folder is refused."""
    if not (folder / FILE_NAME).exists():
        if (folder / METRICS_NAME).exists():
            raise ValueError(f"{folder} holds another run's {METRICS_NAME}: choose another folder")
        return None
    content = read_checkpoint(folder / FILE_NAME)
    stored = content["data"] | content["settings"]
    for name, value in (data | settings).items():
        if stored.get(name) != value:
            raise ValueError(
                f"{folder} holds a different run, with {name} {stored.get(name)!s:.200} and not "
                f"{value!s:.200}: repeat its settings to go on, or choose another folder"
            )
    return content


def write_checkpoint(folder: Path, **parts: dict[str, Any]) -> None:
    with atomic_write(folder / FILE_NAME) as file:
        try:
            torch.save({"format": FORMAT, "version": VERSION, **parts}, file)
        except RuntimeError as error:  # how torch reports a full disk
            raise error.__context__ if isinstance(error.__context__, OSError) else error from None


def write_metrics(folder: Path, history: list[dict[str, Any]]) -> None:
    """Bring the metrics file up to the checkpoint's history, which it never runs ahead of."""
    path, text = (
        folder / METRICS_NAME,
        "".join(json.dumps(line) + "\n" for line in history).encode(),
    )
    if history and not (path.exists() and path.read_bytes() == text):
        with atomic_write(path) as file:
            file.write(text)
