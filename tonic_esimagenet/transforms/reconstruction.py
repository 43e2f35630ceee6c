"""From frames back to a picture: the paper's Edge-Integral, and a least-squares solve."""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import pairwise

import numpy as np
from scipy import fft

from ..odg.events import check_frames
from ..odg.paths import PathLike, Positions, resolve_path
from ..odg.pixel_kernels import add_changes
from ..odg.transform import ODG

_STARTS, _ENDS = slice(None, -1), slice(1, None)  # of the steps, among the positions
_MEAN_EXCESS = 0.15  # by which a change that fires passes the threshold
_PADDING = 32  # keeps opposite edges, which the FFT joins, apart


@dataclass(frozen=True)
class _AlongPath:
    path: PathLike = "odg"

    def __post_init__(self) -> None:
        resolve_path(self.path)

    @cached_property
    def _positions(self) -> Positions:
        return resolve_path(self.path)

    def _moved_back(self, frames: np.ndarray, places: slice) -> np.ndarray:
        """int16 (H, W): each time step's ON minus OFF, moved from its place to mid-path, summed."""
        frames = check_frames(frames, len(self._positions) - 1)
        frames = np.ascontiguousarray(frames, np.uint8 if frames.dtype == np.uint8 else np.int16)
        (height, width), corners = frames.shape[2:], self._corners
        reach_down, reach_right = corners.max(0).tolist()
        total = np.zeros((height + reach_down, width + reach_right), np.int16)
        add_changes(frames, corners[places], total)
        return total[(reach_down + 1) // 2 :, (reach_right + 1) // 2 :][:height, :width]

    @cached_property
    def _corners(self) -> np.ndarray:
        return np.max(self._positions, 0) - self._positions


@dataclass(frozen=True)
class EdgeIntegral(_AlongPath):
    """The paper's reconstruction: each time step's ON minus OFF, moved back and summed.

    Takes frames (T, 2, H, W) that were made with `path`, and gives an int8 (1, H, W) edge map.
    """

    def __call__(self, frames: np.ndarray) -> np.ndarray:
        total = self._moved_back(frames, _ENDS)
        return total.clip(-128, 127).astype(np.int8)[None]


@dataclass(frozen=True)
class LeastSquares(_AlongPath):
    """The grey picture whose changes along `path` best explain the frames: uint8 (1, H, W).

    Events say nothing of overall brightness, so the mean is 128. `damping` pulls towards that
    grey, which stops the changes that were too small to fire from adding up to a false slope.
    """

    threshold: float = 0.18
    damping: float = 0.01

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.damping > 0:
            raise ValueError(f"damping must be above 0, not {self.damping}")

    def __call__(self, frames: np.ndarray) -> np.ndarray:
        # The normal equations: a move's change is the picture at its end less that at its start.
        pull = self._moved_back(frames, _ENDS) - self._moved_back(frames, _STARTS)
        height, width = pull.shape
        grid = tuple(fft.next_fast_len(side + _PADDING, real=True) for side in pull.shape)
        spectrum = fft.rfft2(pull.astype(np.float32), grid) * _gain(
            self._positions, grid, self.damping
        )
        grey = fft.irfft2(spectrum, grid)[None, :height, :width]
        grey *= 255 * (self.threshold + _MEAN_EXCESS)
        return (grey - grey.mean() + 128.5).clip(0, 255).astype(np.uint8)


@lru_cache(maxsize=8)
def _gain(positions: Positions, grid: tuple[int, int], damping: float) -> np.ndarray:
    down, right = 2 * np.pi * fft.fftfreq(grid[0])[:, None], 2 * np.pi * fft.rfftfreq(grid[1])
    response = sum(
        2 - 2 * np.cos((r1 - r0) * down + (c1 - c0) * right)
        for (r0, c0), (r1, c1) in pairwise(positions)
    )
    return np.asarray(1 / (response + damping), np.float32)


@lru_cache(maxsize=8)
def reconstructions(odg: ODG) -> dict[str, EdgeIntegral | LeastSquares]:
    """Both reconstructions for the frames of `odg`, by name."""
    return {
        "edge-integral": EdgeIntegral(odg.positions),
        "least-squares": LeastSquares(odg.positions, odg.threshold),
    }
