"""What `ESImageNet` needs of a storage format."""

from typing import Protocol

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

    def name(self, index: int) -> str:
        """What to call a sample: the path of its file, where it has one."""

    def scaled_size(self, index: int) -> tuple[int, int]:
        """The (height, width) of the scaled picture, which places the sensor on the canvas."""

    def read(self, index: int, window: Window) -> np.ndarray:
        """uint8 frames (T, 2, window.height, window.width), or a `DamagedFileError`."""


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
