"""The release's layout: a label list for each split, and an `.npz` of events for each sample."""

from pathlib import Path

import numpy as np

from ..errors import DamagedFileError
from ..geometry import Window
from ..kernels.events import ALL_VALID, mark_stored
from ..odg import ODG
from .label_list import read_label_list
from .npz import read_npz

POLARITY_KEYS = ("neg", "pos")


def label_list_path(folder: Path, split: str) -> Path:
    return folder / f"{split}label.txt"


class ReleaseStore:
    """One split of the release, or of a dataset converted to its layout."""

    def __init__(self, folder: Path, split: str, odg: ODG, class_ids: list[str]) -> None:
        self.odg = odg
        self.class_ids = class_ids
        most_rows, most_columns = odg.geometry.largest_picture
        columns = {
            "label": range(len(class_ids)),
            "height": range(1, most_rows + 1),
            "width": range(1, most_columns + 1),
        }
        self._list = read_label_list(label_list_path(folder, split), columns)
        self._folder = str((folder / split).absolute())
        self.labels = self._list.numbers[:, 0]

    def name(self, index: int) -> str:
        name = self._list.name(index)
        # Lists in circulation say .npy although the files are .npz.
        stem = name[:-4] if name.lower().endswith((".npy", ".npz")) else name
        return f"{self._folder}/{stem}.npz"

    def scaled_size(self, index: int) -> tuple[int, int]:
        _, height, width = self._list.numbers[index].tolist()
        return height, width

    def read(self, index: int, window: Window) -> np.ndarray:
        path, steps = self.name(index), self.odg.steps
        _, _, rows, columns = self.odg.geometry.canvas(*self.scaled_size(index))
        frames = np.zeros((steps, 2, window.height, window.width), np.uint8)
        try:
            arrays = read_npz(path, POLARITY_KEYS, max_bytes=steps * rows * columns * 3 * 8)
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
