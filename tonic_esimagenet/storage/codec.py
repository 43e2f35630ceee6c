"""One packed sample: its stars (see `kernels.stars`), cropped, split in two and given to zstd."""

import struct
from itertools import pairwise

import numpy as np
import pyarrow as pa

from ..odg.geometry import Window
from ..odg.paths import Positions
from .stars import frames_to_stars, split_stars, stars_to_frames

# The box of quads that holds every event (top, left, rows, columns), and the unpacked length.
_HEADER = struct.Struct("<4HI")
_ZSTD = pa.Codec("zstd", 3)


class Codec:
    """Packs the samples that were made with one path. Any events on the canvas are kept."""

    def __init__(self, path: Positions) -> None:
        self._reach = reach_down, reach_right = tuple(map(max, zip(*path, strict=True)))
        # The lesser position shows the later pixel. If the picture leaves it, OFF means brighter.
        self._anchors = np.array(
            [
                (reach_down - min(move)[0], reach_right - min(move)[1], move[0] < move[1])
                for move in pairwise(path)
            ],
            np.int64,
        )
        self._groups = (len(self._anchors) + 7) // 8

    def encode(self, frames: np.ndarray) -> bytes:
        """Pack uint8 frames (T, 2, H, W) of the canvas."""
        rows, columns = self._quads(*frames.shape[2:])
        field = np.zeros((self._groups, 2, 2, rows, 2 * columns), np.uint8)
        frames_to_stars(frames, self._anchors, field)
        used = field.max(axis=(0, 1, 2))
        top, bottom = _span(used.max(axis=1))
        left, right = _span(used.max(axis=0).view(np.uint16))
        quads, masks = split_stars(field[..., top:bottom, 2 * left : 2 * right].copy())
        header = _HEADER.pack(top, left, bottom - top, right - left, quads.size + masks.size)
        # Two zstd frames, because the streams' statistics differ. One call unpacks both.
        return header + b"".join(
            _ZSTD.compress(part.ravel(), asbytes=True) for part in (quads, masks)
        )

    def decode(self, data: bytes, canvas: Window, window: Window) -> np.ndarray:
        """The frames that `window` sees. Bytes that are no sample raise `ValueError`."""
        if len(data) < _HEADER.size:
            raise ValueError("it is cut off")
        top, left, rows, columns, length = _HEADER.unpack_from(data)
        most_rows, most_columns = self._quads(canvas.height, canvas.width)
        if top + rows > most_rows or left + columns > most_columns:
            raise ValueError("its events are out of range")
        if length > self._groups * (9 * rows * columns + 7):
            raise ValueError(f"it declares {length:,} bytes, more than a sample can need")
        try:
            streams = _ZSTD.decompress(data[_HEADER.size :], length, asbytes=True)
        except OSError as error:
            raise ValueError(f"it is corrupt ({error})") from error
        frames = np.zeros((len(self._anchors), 2, window.height, window.width), np.uint8)
        if not stars_to_frames(
            np.frombuffer(streams, np.uint8), rows, columns, self._anchors,
            window.top - 2 * top, window.left - 2 * left, frames,
        ):  # fmt: skip
            raise ValueError("it is corrupt (its two streams disagree)")
        return frames

    def _quads(self, height: int, width: int) -> tuple[int, int]:
        return (height + self._reach[0] + 1) // 2, (width + self._reach[1] + 1) // 2


def _span(used: np.ndarray) -> tuple[int, int]:
    places = np.flatnonzero(used)
    return (int(places[0]), int(places[-1]) + 1) if len(places) else (0, 0)
