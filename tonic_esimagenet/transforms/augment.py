"""Random transforms of frames (T, 2, H, W) or of events. None changes its input."""

import sys
import zlib
from dataclasses import dataclass, field
from functools import cache, cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from ..odg.events import STEP_US, check_frames
from ..odg.paths import RELEASE_STEPS, PathLike, Positions, resolve_path
from .step_plan import Origin, Plan, rearrange_events, rearrange_frames


class _SeedFromTorch(np.random.bit_generator.ISeedSequence):
    """Bits from torch's generator. They need none of the mixing that makes NumPy's seeding slow."""

    def generate_state(self, n_words: int, dtype: Any = np.uint32) -> np.ndarray:
        words = sys.modules["torch"].randint(2**63 - 1, (n_words,), device="cpu")
        return words.numpy().astype(dtype)


@dataclass(frozen=True, kw_only=True)
class Augmentation:
    """The keywords that every augmentation takes.

    Args:
        sensor_size, steps: describe events. Frames carry both in their shape.
        seed: starts random numbers of the transform's own, into which a DataLoader's worker mixes
            its seed. By default they come from torch, and so repeat after `torch.manual_seed`.
    """

    sensor_size: tuple[int, int, int] | None = None
    steps: int = RELEASE_STEPS
    seed: int | None = None
    _streams: dict[int, np.random.Generator] = field(
        default_factory=dict, init=False, repr=False, compare=False
    )

    def __call__(self, sample: np.ndarray, rng: np.random.Generator | None = None) -> np.ndarray:
        """`rng` replaces the transform's own random numbers for this call."""
        sample, rng = np.asarray(sample), rng or self._stream()
        if sample.dtype.names is None:
            steps, _, height, width = check_frames(sample).shape
            return rearrange_frames(sample, self._plan(rng, steps, height, width))
        height, width = self._checked_sides(sample)
        return rearrange_events(sample, self._plan(rng, self.steps, height, width), width)

    def _checked_sides(self, events: np.ndarray) -> tuple[int, int]:
        if self.sensor_size is None:
            raise ValueError(f"{type(self).__name__} needs sensor_size= to work on events")
        width, height, _ = self.sensor_size
        for name, end in (("x", width), ("y", height), ("t", self.steps * STEP_US)):
            if len(events) and not 0 <= events[name].min() <= events[name].max() < end:
                raise ValueError(f"events' {name} must be 0 to {end - 1}: check sensor_size, steps")
        return height, width

    def _plan(self, rng: np.random.Generator, steps: int, height: int, width: int) -> Plan:
        raise NotImplementedError

    def _stream(self) -> np.random.Generator:
        torch = sys.modules.get("torch")  # never imported from here
        if self.seed is None:
            seeds: Any = _SeedFromTorch() if torch else None
            return np.random.Generator(np.random.PCG64(seeds))
        worker = torch.utils.data.get_worker_info() if torch else None
        key = worker.seed + 1 if worker else 0
        if key not in self._streams:
            kind = zlib.crc32(type(self).__name__.encode())
            self._streams[key] = np.random.default_rng([self.seed, kind, key])
        return self._streams[key]


@dataclass(frozen=True)
class ShuffleSteps(Augmentation):
    """Puts the time steps in a random order. `EdgeIntegral` no longer applies afterwards."""

    def _plan(self, rng: np.random.Generator, steps: int, height: int, width: int) -> Plan:
        return Plan([Origin(step) for step in rng.permutation(steps).tolist()], height, width)


@dataclass(frozen=True)
class RandomStepCount(Augmentation):
    """Keeps the first n time steps, for a random n from `least` on. `PadTensors` batches them."""

    least: int = 4

    def _plan(self, rng: np.random.Generator, steps: int, height: int, width: int) -> Plan:
        if not 1 <= self.least <= steps:
            raise ValueError(
                f"least must be 1 to the sample's {steps} time steps, not {self.least}"
            )
        count = rng.integers(self.least, steps, endpoint=True)
        return Plan([Origin(step) for step in range(count)], height, width)


@dataclass(frozen=True)
class RandomStepSubset(Augmentation):
    """Keeps `count` random time steps, in their order, and numbers them from 0."""

    count: int

    def _plan(self, rng: np.random.Generator, steps: int, height: int, width: int) -> Plan:
        if self.count not in range(1, steps + 1):
            raise ValueError(
                f"count must be 1 to the sample's {steps} time steps, not {self.count!r}"
            )
        kept = sorted(rng.choice(steps, int(self.count), replace=False).tolist())
        return Plan([Origin(step) for step in kept], height, width)


@dataclass(frozen=True)
class RandomStepCrop(Augmentation):
    """Crops each time step to `size`, a side or (width, height), at a random place of its own."""

    size: int | tuple[int, int]

    def _plan(self, rng: np.random.Generator, steps: int, height: int, width: int) -> Plan:
        columns, rows = np.broadcast_to(self.size, 2).tolist()
        if not (1 <= columns <= width and 1 <= rows <= height):
            raise ValueError(f"cannot crop {columns}×{rows} from {width}×{height}")
        corners = rng.integers(0, [height - rows, width - columns], (steps, 2), endpoint=True)
        origins = [Origin(step, -top, -left) for step, (top, left) in enumerate(corners.tolist())]
        return Plan(origins, rows, columns)


@dataclass(frozen=True)
class RandomShift(Augmentation):
    """Moves the whole sample by up to `pixels` along each axis. What leaves the sensor is lost."""

    pixels: int = 16

    def _plan(self, rng: np.random.Generator, steps: int, height: int, width: int) -> Plan:
        if self.pixels < 0:
            raise ValueError(f"pixels cannot be negative: {self.pixels}")
        down, right = rng.integers(-self.pixels, self.pixels, 2, endpoint=True).tolist()
        return Plan([Origin(step, down, right) for step in range(steps)], height, width)


@dataclass(frozen=True)
class RandomFlip(Augmentation):
    """With probability `p`, gives the sample of the picture mirrored left to right.

    Mirroring each step would mirror the path too. So the steps are also rearranged to follow
    `path` again, and `EdgeIntegral` still applies. With `path=None` they are only mirrored.
    """

    p: float = 0.5
    path: PathLike | None = "odg"

    def __post_init__(self) -> None:
        if not 0 <= self.p <= 1:
            raise ValueError(f"p is a probability, not {self.p}")
        if self.path is not None and not self.can_follow(self.path):
            raise ValueError("this path lacks the mirror images of its moves: pass path=None")

    @cached_property
    def _mirrored(self) -> tuple[Origin, ...] | None:
        return None if self.path is None else _mirrored_steps(resolve_path(self.path))

    @staticmethod
    def can_follow(path: PathLike) -> bool:
        """Whether the mirror image of each of the path's moves is on it too, as a flip needs."""
        return _mirrored_steps(resolve_path(path)) is not None

    def _plan(self, rng: np.random.Generator, steps: int, height: int, width: int) -> Plan:
        in_place = tuple(Origin(step) for step in range(steps))
        mirrored = self._mirrored
        if mirrored:
            check_path_length(len(mirrored), steps)
        if rng.random() >= self.p:
            return Plan(in_place, height, width)
        return Plan(mirrored or in_place, height, width, mirror=True)


def check_path_length(moves: int, steps: int) -> None:
    if moves != steps:
        raise ValueError(f"the path has {moves} time steps, but the sample has {steps}")


@cache
def _mirrored_steps(path: Positions) -> tuple[Origin, ...] | None:
    """For each time step, one whose mirror image makes the same move. None if any has none."""
    reach = max(column for _, column in path)
    offers = {}
    # A move made backwards gives the same events with the other polarity.
    for swap in (True, False):
        for step, ends in enumerate(pairwise(path)):
            (r0, c0), (r1, c1) = ends[::-1] if swap else ends
            offers[r1 - r0, c0 - c1] = (step, r1, reach - c1, swap)
    origins = []
    for (r0, c0), (r1, c1) in pairwise(path):
        if (r1 - r0, c1 - c0) not in offers:
            return None
        step, row, column, swap = offers[r1 - r0, c1 - c0]
        origins.append(Origin(step, r1 - row, c1 - column, swap))
    return tuple(origins)
