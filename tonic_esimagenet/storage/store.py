"""What `ESImageNet` needs of a storage format."""

from typing import Protocol

import numpy as np

from ..geometry import Window
from ..odg import ODG


class Store(Protocol):
    """One split of a dataset. It pickles, and holds no Python object for each sample."""

    odg: ODG  # how the events were made
    class_ids: list[str]
    labels: np.ndarray

    def name(self, index: int) -> str:
        """What to call a sample: the path of its file, where it has one."""

    def scaled_size(self, index: int) -> tuple[int, int]:
        """The (height, width) of the scaled picture, which places the sensor on the canvas."""

    def read(self, index: int, window: Window) -> np.ndarray:
        """uint8 frames (T, 2, window.height, window.width), or a `DamagedFileError`."""
