"""The release's layout: a label list for each split, and an `.npz` of events for each sample."""

import json
import os
import zlib
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import numpy as np

from .._support.atomic import atomic_write
from .._support.errors import DamagedFileError
from ..odg.event_kernels import ALL_VALID, list_stored, mark_stored, pack_planes
from ..odg.geometry import Window
from ..odg.transform import ODG
from .label_list import ListedStore
from .npz import npz_bytes, read_npz
from .store import Row, Sample, Writer, file_checksum, number_ranges

POLARITY_KEYS = ("neg", "pos")


def label_list_path(folder: Path, split: str) -> Path:
    return folder / f"{split}label.txt"


def stored_events(frames: np.ndarray) -> dict[str, np.ndarray]:
    """The release's `pos` and `neg` for frames of the canvas: uint8, or uint16 if that needs it."""
    steps, _, height, width = frames.shape
    words, totals = pack_planes(frames.reshape(2 * steps, height * width))
    dtype = np.uint8 if max(height, width) <= 256 else np.uint16
    arrays = {}
    for polarity in (1, 0):
        arrays[POLARITY_KEYS[polarity]] = stored = np.empty((totals[polarity::2].sum(), 3), dtype)
        list_stored(words, polarity, width, stored)
    return arrays


def settings_comment(odg: ODG) -> bytes:
    """The zip comment that keeps a sample of other settings from passing as the release's."""
    if odg.settings == ODG().settings:
        return b""
    return b"odg %08x" % zlib.crc32(json.dumps(odg.settings).encode())


class ReleaseStore(ListedStore):
    """One split of the release, or of a dataset converted to its layout."""

    has_picture_sizes = True

    def __init__(self, folder: Path, split: str, odg: ODG, class_ids: list[str]) -> None:
        self.odg = odg
        self.class_ids = class_ids
        self._comment = settings_comment(odg)
        super().__init__(label_list_path(folder, split), split, number_ranges(odg, class_ids))

    def scaled_size(self, index: int) -> tuple[int, int]:
        _, height, width = self._list.numbers[index].tolist()
        return height, width

    def read(self, index: int, window: Window) -> np.ndarray:
        path, steps = self.name(index), self.odg.steps
        _, _, rows, columns = self.odg.geometry.canvas(*self.scaled_size(index))
        frames = np.zeros((steps, 2, window.height, window.width), np.uint8)
        try:
            arrays = read_npz(path, POLARITY_KEYS, steps * rows * columns * 3 * 8, self._comment)
            for polarity, key in enumerate(POLARITY_KEYS):
                stored = _unsigned_triples(key, arrays[polarity])
                bad = mark_stored(stored, polarity, rows, columns, window.top, window.left, frames)
                if bad != ALL_VALID:
                    raise ValueError(
                        f"{key}[{bad}] = {stored[bad].tolist()} is out of range: rows are below "
                        f"{rows}, columns below {columns}, and steps 1 to {steps}"
                    )
        except ValueError as error:
            raise DamagedFileError(f"{path}: {error}") from error
        return frames


class ReleaseWriter(Writer):
    def write(self, split: str, chunk: int, samples: Iterable[Sample]) -> list[Row]:
        rows, folders, comment = [], set(), settings_comment(self.odg)
        for sample in samples:
            data = npz_bytes(stored_events(sample.frames), comment)
            rows.append(Row.of(sample, data))
            path = self.folder.joinpath(split, sample.name)
            if os.access(path, os.F_OK) and path.read_bytes() == data:
                continue  # a good file is not put at risk
            if (parent := path.parent) not in folders:
                parent.mkdir(parents=True, exist_ok=True)
                folders.add(parent)
            # Waiting for the disk would take longer than the conversion. `holds` makes up for it.
            with atomic_write(path, sync=False) as file:
                file.write(data)
        return rows

    def holds(self, split: str, chunk: int, rows: list[Row]) -> bool:
        with suppress(FileNotFoundError):
            return all(r.describes(self.folder.joinpath(split, r.name).read_bytes()) for r in rows)
        return False

    def discard(self, split: str, name: str) -> None:
        (self.folder / split / name).unlink(missing_ok=True)

    def finish(self, split: str, chunks: Iterable[list[Row]]) -> int:
        path = label_list_path(self.folder, split)
        with atomic_write(path) as file:
            for rows in chunks:
                file.writelines(" ".join(map(str, row[:4])).encode() + b"\n" for row in rows)
        return file_checksum(path)


def _unsigned_triples(key: str, array: np.ndarray) -> np.ndarray:
    if array.size == 0:
        return np.empty((0, 3), np.uint8)
    if array.ndim != 2 or array.shape[1] != 3 or array.dtype.kind not in "iu":
        raise ValueError(f"{key} is {array.dtype} of shape {array.shape}, not integers of (n, 3)")
    if array.dtype in (np.uint8, np.uint16):
        return array
    if array.min() < 0 or array.max() > 65535:
        raise ValueError(f"{key} spans {array.min()}..{array.max()}, which is out of range")
    return array.astype(np.uint16)
