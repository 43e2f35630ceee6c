"""Some rows of a store."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..storage.store import Store


class SampleNames(Sequence[str]):
    """The names of some of a store's samples. A slice or an index array selects, as in NumPy."""

    def __init__(self, store: Store, rows: np.ndarray) -> None:
        self.store = store
        self.rows = rows

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: Any) -> Any:
        rows = self.rows[index]
        return SampleNames(self.store, rows) if rows.ndim else self.store.name(int(rows))
