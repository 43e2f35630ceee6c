"""Laying a reconstruction over the picture that it came from."""

from collections.abc import Callable

import numpy as np

from ..odg.transform import ODG

Region = tuple[slice, ...]


def shared_region(odg: ODG, value: np.ndarray) -> tuple[Region, Region]:
    """Where the sensor and the scaled picture `value` show the same thing, in each of the two."""
    sensor, kept = odg.geometry.sensor(*value.shape), odg.geometry.kept(*value.shape)
    on_sensor, in_picture = [], []
    for axis in (0, 1):
        middle = max(position[axis] for position in odg.positions) // 2
        start = max(sensor[axis], kept[axis], middle)
        stop = min(
            sensor[axis] + sensor[axis + 2], kept[axis] + kept[axis + 2], middle + value.shape[axis]
        )
        stop = max(stop, start)
        on_sensor.append(slice(start - sensor[axis], stop - sensor[axis]))
        in_picture.append(slice(start - middle, stop - middle))
    return tuple(on_sensor), tuple(in_picture)


def reconstructed(odg: ODG, value: np.ndarray, method: Callable[..., np.ndarray]) -> np.ndarray:
    """The shared region of `method`'s reconstruction, without the sensor's empty border."""
    frames = odg.render(value, odg.geometry.sensor(*value.shape))
    return method(frames)[0][shared_region(odg, value)[0]]
