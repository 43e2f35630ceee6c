"""What the two Tonic datasets share."""

from collections.abc import Callable
from typing import Any

import numpy as np
import tonic

from ..odg.events import EVENT_DTYPE

Transform = Callable[..., Any] | None


class EventDataset(tonic.Dataset):
    dtype = EVENT_DTYPE
    ordering = EVENT_DTYPE.names

    def _transformed(self, sample: np.ndarray, target: Any) -> tuple[Any, Any]:
        if self.transform is not None:
            sample = self.transform(sample)
        if self.target_transform is not None:
            target = self.target_transform(target)
        if self.transforms is not None:
            sample, target = self.transforms(sample, target)
        return sample, target
