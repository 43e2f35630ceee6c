"""One sample's `.npz`, apart from the rest of its dataset."""

from pathlib import Path

import numpy as np

from .._support.errors import DamagedFileError
from ..odg.transform import ODG
from ..storage.frame_release import FrameStore
from ..storage.locate import find_dataset, open_store
from ..storage.store import SPLITS, Store, read_sensor
from .sample_names import SampleNames


class SampleFiles:
    """Finds files in their datasets, whose lists centre them. Each list is read once."""

    def __init__(self) -> None:
        self._lists: dict[Path, tuple[Store, dict[str, int]]] = {}

    def __call__(self, path: Path) -> SampleNames:
        path = path.parent.resolve() / path.name
        path.stat()
        for folder in path.parents:
            if folder.name in SPLITS and (
                folder in self._lists or find_dataset(folder.parent) == folder.parent
            ):
                store, rows = self._list(folder)
                if (row := rows.get(path.as_posix())) is not None:
                    return SampleNames(store, np.array([row]))
        store = _LoneFrames(path)
        try:
            read_sensor(store, 0)
        except DamagedFileError as error:
            raise DamagedFileError(
                f"{error}. It is no sample of the frame release, and stored events are centred by "
                "their line in trainlabel.txt or vallabel.txt, so they must lie in their dataset"
            ) from error
        return SampleNames(store, np.array([0]))

    def _list(self, folder: Path) -> tuple[Store, dict[str, int]]:
        if folder not in self._lists:
            store = open_store(folder.parent, folder.name)
            names = (store.name(row).replace("\\", "/") for row in range(len(store.labels)))
            self._lists[folder] = store, {name: row for row, name in enumerate(names)}
        return self._lists[folder]


class _LoneFrames(FrameStore):
    """A sample of the frame release is centred already, so it needs no list."""

    def __init__(self, path: Path) -> None:
        self.odg, self.class_ids, self.labels, self._path = ODG(), [], np.array([-1]), path

    def name(self, index: int) -> str:
        return str(self._path)
