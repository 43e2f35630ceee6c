"""What a storage format does: serve samples, and be written a chunk at a time by workers."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Protocol

import deflate
import numpy as np

from ..odg.geometry import Window
from ..odg.transform import ODG

SPLITS = ("train", "val")


class Store(Protocol):
    """One split of a dataset. It pickles, and holds no Python object for each sample."""

    odg: ODG  # how the events were made
    class_ids: list[str]
    labels: np.ndarray
    has_picture_sizes: bool  # if not, events are known only as the sensor saw them
    list_path: Path  # the label list or index
    prefix: str  # what every name starts with

    def name(self, index: int) -> str:
        """What to call a sample: the path of its file, where it has one."""

    def scaled_size(self, index: int) -> tuple[int, int]:
        """The (height, width) of the scaled picture, which places the sensor on the canvas."""

    def read(self, index: int, window: Window) -> np.ndarray:
        """uint8 frames (T, 2, window.height, window.width), or a `DamagedFileError`."""

    def stored_bytes(self, index: int) -> bytes:
        """A sample as it is on disk."""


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

    def describes(self, data: bytes) -> bool:
        return (len(data), deflate.crc32(data)) == (self.length, self.crc32)


@dataclass
class Writer(ABC):
    folder: Path
    scratch: Path
    odg: ODG

    @abstractmethod
    def write(self, split: str, chunk: int, samples: Iterable[Sample]) -> list[Row]: ...

    @abstractmethod
    def holds(self, split: str, chunk: int, rows: list[Row]) -> bool:
        """Whether what `write` wrote in an earlier run is still there, byte for byte."""

    @abstractmethod
    def finish(self, split: str, chunks: Iterable[list[Row]]) -> int:
        """List a split's samples. Gives the list's checksum."""

    def discard(self, split: str, name: str) -> None:  # noqa: B027  Few layouts need to.
        """Remove a sample that an earlier run may have written, and that is now left out."""


def file_checksum(path: Path) -> int:
    checksum = 0
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            checksum = deflate.crc32(block, checksum)
    return checksum


def sample_name(store: Store, index: int) -> str:
    """The sample's path below train/ or val/ in the release's layout."""
    return store.name(index).removeprefix(store.prefix)


def read_sample(store: Store, index: int) -> Sample:
    label, size = int(store.labels[index]), store.scaled_size(index)
    return Sample(sample_name(store, index), label, *size, read_canvas(store, index))


def read_canvas(store: Store, index: int) -> np.ndarray:
    """The frames that hold all of a sample's events, at their stored coordinates."""
    return store.read(index, store.odg.geometry.canvas(*store.scaled_size(index)))


def read_sensor(store: Store, index: int) -> np.ndarray:
    """A sample's frames as the sensor sees them."""
    return store.read(index, store.odg.geometry.sensor(*store.scaled_size(index)))


def number_ranges(odg: ODG, class_ids: list[str]) -> dict[str, range]:
    """What a list of samples may say of each."""
    most_rows, most_columns = odg.geometry.largest_picture
    return {
        "label": range(len(class_ids)),
        "height": range(1, most_rows + 1),
        "width": range(1, most_columns + 1),
    }
