"""The authors' frame release: `name,label` lists, and an `.npz` of centred frames a sample."""

from pathlib import Path

import numpy as np

from .._support.errors import DamagedFileError
from ..odg.geometry import Window
from ..odg.transform import ODG
from ..pictures.classes import imagenet_ids
from .label_list import ListedStore
from .npz import read_npz


def frame_list_path(folder: Path, split: str) -> Path:
    return folder / f"{split}label.csv"


class FrameStore(ListedStore):
    """One split of the frame release. Each picture counts as a square, for want of its size."""

    has_picture_sizes = False

    def __init__(self, folder: Path, split: str) -> None:
        self.odg = ODG()
        self.class_ids = imagenet_ids()
        columns = {"label": range(len(self.class_ids))}
        super().__init__(frame_list_path(folder, split), split, columns)

    def name(self, index: int) -> str:
        """The authors gave each listed name to NumPy, which saves x.npy as x.npy.npz."""
        as_saved = f"{self.prefix}{self._list.name(index)}.npz"
        return as_saved if Path(as_saved).exists() else super().name(index)

    def scaled_size(self, index: int) -> tuple[int, int]:
        return self.odg.geometry.largest_picture

    def read(self, index: int, window: Window) -> np.ndarray:
        """`window` is the sensor's, or holds it."""
        path, sensor = self.name(index), self.odg.geometry.sensor(*self.scaled_size(index))
        shape = (2, self.odg.steps, sensor.height, sensor.width)
        try:
            [stored] = read_npz(path, ["arr_0"], max_bytes=int(np.prod(shape)))
            if stored.shape != shape or stored.itemsize != 1:
                raise ValueError(f"arr_0 is {stored.dtype} {stored.shape}, not int8 {shape}")
            if stored.view(np.uint8).max() > 1:
                raise ValueError("arr_0 holds values other than 0 and 1")
        except ValueError as error:
            raise DamagedFileError(f"{path}: {error}") from error
        frames = np.zeros((self.odg.steps, 2, window.height, window.width), np.uint8)
        seen = frames[..., sensor.top - window.top :, sensor.left - window.left :]
        seen[..., : sensor.height, : sensor.width] = stored.view(np.uint8)[::-1].swapaxes(0, 1)
        return frames
