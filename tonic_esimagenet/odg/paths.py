"""The paths along which a picture moves. A position is (row, column); n + 1 make n moves."""

import itertools
import operator
import random
from collections.abc import Iterator, Sequence
from functools import lru_cache

Position = tuple[int, int]
Positions = tuple[Position, ...]
PathLike = str | Sequence[Sequence[int]]

PATH_NAMES = ("odg", "rcls", "saccade")
RELEASE_STEPS = 8
MAX_STEPS = 127  # an Edge-Integral must fit int8
MAX_EXCURSION = 255

_PUBLISHED = ((1, 0), (0, 2), (2, 1), (1, 0), (0, 1), (2, 2), (1, 0), (1, 1), (2, 1))


@lru_cache
def make_path(name: str = "odg", steps: int = RELEASE_STEPS, *, seed: int = 0) -> Positions:
    """The `steps + 1` positions of the path "odg", "rcls" or "saccade" (which takes `seed`)."""
    if not 1 <= steps <= MAX_STEPS:
        raise ValueError(f"a path has 1 to {MAX_STEPS} steps, not {steps}")
    walks = dict(zip(PATH_NAMES, (_odg(), _closed_loop(), _saccades(seed)), strict=True))
    if name.lower() not in walks:
        raise ValueError(f"unknown path {name!r}: give {', '.join(walks)} or a list of positions")
    return resolve_path(list(itertools.islice(walks[name.lower()], steps + 1)))


def resolve_path(path: PathLike) -> Positions:
    """The checked positions of a path, moved so that the least row and column are 0."""
    if isinstance(path, str):
        return make_path(path)
    try:
        positions = [(operator.index(row), operator.index(column)) for row, column in path]
    except (TypeError, ValueError):
        raise ValueError(
            f"a path is a name or a list of whole-number (row, column) pairs, not {path!r}"
        ) from None
    if not 2 <= len(positions) <= MAX_STEPS + 1:
        raise ValueError(f"a path has 2 to {MAX_STEPS + 1} positions, not {len(positions)}")
    top, left = map(min, zip(*positions, strict=True))
    moved = tuple((row - top, column - left) for row, column in positions)
    if max(map(max, moved)) > MAX_EXCURSION:
        raise ValueError(f"a path's positions lie at most {MAX_EXCURSION} pixels apart")
    return moved


def _odg() -> Iterator[Position]:
    """The published path, continued by its rule: no move is repeated or reversed."""
    yield from _PUBLISHED
    made = {(r1 - r0, c1 - c0) for (r0, c0), (r1, c1) in itertools.pairwise(_PUBLISHED)}
    by_length = sorted(
        itertools.product(range(-10, 11), repeat=2), key=lambda move: move[0] ** 2 + move[1] ** 2
    )
    row, column = _PUBLISHED[-1]
    for down, right in by_length[1:]:
        if (down, right) in made or (-down, -right) in made:
            continue
        made.add((down, right))
        # Of the move and its opposite, take the one that leads back towards the middle.
        sign = -1 if (row - 1) * down + (column - 1) * right > 0 else 1
        row, column = row + sign * down, column + sign * right
        yield row, column


def _closed_loop() -> Iterator[Position]:
    """Round and round a diamond: four diagonal directions."""
    return itertools.cycle(((1, 0), (0, 1), (1, 2), (2, 1)))


def _saccades(seed: int) -> Iterator[Position]:
    """Random moves to one of the eight neighbours, within the 3×3 field of the other paths."""
    generator = random.Random(seed)
    field = list(itertools.product(range(3), repeat=2))
    row, column = 1, 1
    while True:
        yield row, column
        neighbours = [(r, c) for r, c in field if max(abs(r - row), abs(c - column)) == 1]
        # Only random() is promised to give the same numbers in every Python version.
        row, column = neighbours[int(generator.random() * len(neighbours))]
