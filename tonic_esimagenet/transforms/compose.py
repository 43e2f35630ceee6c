"""Transforms in a row."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from ..odg.events import STEP_US
from ..odg.paths import RELEASE_STEPS
from .augment import Augmentation

_STAND_IN_EVENTS = 256


class Compose:
    """Applies each transform in turn, to a picture, events or frames.

    Unlike Tonic's it takes PIL images and goes on when no event is left, so that such a sample
    becomes zero frames and batches with the others.
    """

    def __init__(self, transforms: Iterable[Callable[..., Any]]) -> None:
        self.transforms = list(transforms)

    def __call__(self, sample: Any, rng: np.random.Generator | None = None) -> Any:
        """`rng` gives the random numbers of this package's augmentations."""
        for transform in self.transforms:
            if isinstance(transform, Augmentation | Compose):
                sample = transform(sample, rng)
            elif type(transform).__module__ == "tonic.transforms":
                sample = _by_tonic(transform, sample, rng)
            else:
                sample = transform(sample)
        return sample

    def __repr__(self) -> str:
        return f"Compose({self.transforms!r})"


def _by_tonic(transform: Any, sample: Any, rng: np.random.Generator | None) -> Any:
    """Without events, some of Tonic's transforms fail and some give another shape or dtype."""
    name = type(transform).__name__
    if name == "Compose":
        return Compose(transform.transforms)(sample, rng)
    is_events = isinstance(sample, np.ndarray) and sample.dtype.names
    if not is_events or len(sample) or name == "NumpyAsType":
        return transform(sample)
    if not name.startswith("To"):  # from events to events
        return sample
    stand_in = np.zeros(_STAND_IN_EVENTS, sample.dtype)
    stand_in["t"] = np.linspace(0, RELEASE_STEPS * STEP_US, _STAND_IN_EVENTS, endpoint=False)
    return transform(stand_in) * 0
