"""What a layout must do to be written a chunk at a time by workers, and joined at the end."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import deflate
import numpy as np

from ..odg.transform import ODG


class Sample(NamedTuple):
    name: str
    label: int
    height: int
    width: int
    frames: np.ndarray  # of the canvas


class Row(NamedTuple):
    """A sample that is on disk, with the length and checksum of its bytes."""

    name: str
    label: int
    height: int
    width: int
    length: int
    crc32: int

    @classmethod
    def of(cls, sample: Sample, data: bytes) -> "Row":
        return cls(*sample[:4], len(data), deflate.crc32(data))


@dataclass
class Writer(ABC):
    folder: Path
    scratch: Path
    odg: ODG

    @abstractmethod
    def write(self, split: str, chunk: int, samples: Iterable[Sample]) -> list[Row]: ...

    @abstractmethod
    def holds(self, split: str, chunk: int, rows: list[Row]) -> bool:
        """Whether what `write` wrote in an earlier run is still there."""

    @abstractmethod
    def finish(self, split: str, chunks: Iterable[list[Row]]) -> int | None:
        """List a split's samples. Gives the list's checksum if the manifest is to hold it."""


def has_length(path: Path, length: int) -> bool:
    return path.is_file() and path.stat().st_size == length
