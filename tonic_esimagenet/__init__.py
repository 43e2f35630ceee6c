"""ES-ImageNet for Tonic: pictures to events, events to frames, and the dataset itself."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .augment import (
        RandomFlip,
        RandomShift,
        RandomStepCount,
        RandomStepCrop,
        RandomStepSubset,
        ShuffleSteps,
    )
    from .building.convert import convert
    from .building.pack import pack
    from .datasets import ESImageNet, ODGDataset
    from .errors import DamagedFileError
    from .events import EVENT_DTYPE, STEP_US
    from .fetching.download import download
    from .odg import ODG
    from .paths import make_path
    from .picture_dataset import PictureFolder
    from .reconstruction import EdgeIntegral, LeastSquares
    from .transforms import ToStepFrames
    from .verification import verify

__all__ = [
    "EVENT_DTYPE",
    "ODG",
    "STEP_US",
    "DamagedFileError",
    "ESImageNet",
    "EdgeIntegral",
    "LeastSquares",
    "ODGDataset",
    "PictureFolder",
    "RandomFlip",
    "RandomShift",
    "RandomStepCount",
    "RandomStepCrop",
    "RandomStepSubset",
    "ShuffleSteps",
    "ToStepFrames",
    "convert",
    "download",
    "make_path",
    "pack",
    "verify",
]

# Names load on first use, so that the command answers without importing Tonic or numba.
_NAMES_BY_MODULE = {
    "augment": (
        "RandomFlip",
        "RandomShift",
        "RandomStepCount",
        "RandomStepCrop",
        "RandomStepSubset",
        "ShuffleSteps",
    ),
    "building.convert": ("convert",),
    "building.pack": ("pack",),
    "datasets": ("ESImageNet", "ODGDataset"),
    "errors": ("DamagedFileError",),
    "events": ("EVENT_DTYPE", "STEP_US"),
    "fetching.download": ("download",),
    "odg": ("ODG",),
    "paths": ("make_path",),
    "picture_dataset": ("PictureFolder",),
    "reconstruction": ("EdgeIntegral", "LeastSquares"),
    "transforms": ("ToStepFrames",),
    "verification": ("verify",),
}


def __getattr__(name: str) -> Any:
    for module, names in _NAMES_BY_MODULE.items():
        if name in names:
            return getattr(import_module(f".{module}", __name__), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
