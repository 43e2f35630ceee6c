"""The paper's 2D entropy, and its two comparisons."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from ..odg.brightness import luma
from ..odg.paths import PATH_NAMES, make_path
from ..odg.transform import ODG
from ..transforms.reconstruction import EdgeIntegral
from .alignment import reconstructed, shared_region
from .survey import Pictures, Subject, survey

GREY_LEVELS = (256, 17, 5)


def entropy_2d(grey: np.ndarray) -> float:
    """The entropy, in bits, of pairs of a pixel's level and the floor of its 3×3 field's mean.

    `grey` is (H, W) or (1, H, W), in whole numbers that span at most 256 levels. The field includes
    the pixel, and pixels on the border, which have no whole field, form no pair.
    """
    grey = np.asarray(grey)
    grey = grey[0] if grey.ndim == 3 and len(grey) == 1 else grey
    if grey.ndim != 2 or grey.dtype.kind not in "iub":
        raise ValueError(f"expected whole numbers of shape (H, W), got {grey.dtype} {grey.shape}")
    if min(grey.shape) < 3:
        return 0.0
    lowest = grey.min()
    count = int(grey.max()) - int(lowest) + 1
    if count > 256:
        raise ValueError(f"the picture spans {count} grey levels, more than 256")
    levels = np.subtract(grey, lowest, dtype=np.uint16, casting="unsafe")
    rows = levels[:-2] + levels[1:-1] + levels[2:]
    means = (rows[:, :-2] + rows[:, 1:-1] + rows[:, 2:]) // 9
    pairs = np.bincount((levels[1:-1, 1:-1] * np.uint16(count) + means).ravel())
    shares = pairs[pairs > 0] / means.size
    return float(shares @ np.log2(1 / shares))


@dataclass(frozen=True)
class EntropyComparison:
    """2D entropies, with a row for each picture."""

    by_steps: dict[str, np.ndarray]  # for each path: the Edge-Integral's after each time step
    by_picture: dict[str, np.ndarray]  # of the Edge-Integral, and of grey pictures
    failed: list[str]

    def summary(self) -> dict[str, Any]:
        """The means as JSON values."""
        return {
            "samples": len(self.by_picture["Edge-Integral"]),
            "by_steps": {name: rows.mean(0).tolist() for name, rows in self.by_steps.items()},
            "by_picture": {name: float(rows.mean()) for name, rows in self.by_picture.items()},
            "failed": self.failed,
        }


def compare_entropy(
    source: Subject, odg: ODG | None = None, *, steps: int = 12, workers: int | None = None,
    progress: bool = False,
) -> EntropyComparison:  # fmt: skip
    """The three paths at 1 to `steps` steps, and `odg`'s Edge-Integral against grey pictures."""
    make_path(steps=steps)  # refuses a count that no path can have
    pictures = Pictures(source, odg)
    paths = [make_path(name, count) for name in PATH_NAMES for count in range(1, steps + 1)]
    variants = [pictures.odg, *(replace(pictures.odg, path=path) for path in paths)]
    methods = [(variant, EdgeIntegral(variant.positions)) for variant in variants]
    failed: list[str] = []
    measure = partial(_entropies, pictures, methods)
    table = np.array(list(survey(measure, len(pictures), workers, progress, failed)))
    names = [*(f"{count} grey levels" for count in GREY_LEVELS), "Edge-Integral"]
    by_steps = np.split(table[:, len(names) :], len(PATH_NAMES), axis=1)
    return EntropyComparison(
        dict(zip(PATH_NAMES, by_steps, strict=True)),
        dict(zip(names, table.T, strict=False)),
        failed,
    )


def _entropies(
    pictures: Pictures, methods: list[tuple[ODG, EdgeIntegral]], index: int
) -> list[float]:
    picture, geometry = pictures[index], pictures.odg.geometry
    grey = luma(picture, geometry).astype(np.int32)
    grey = grey[shared_region(pictures.odg, grey)[1]]
    entropies = [entropy_2d(grey * count // 256) for count in GREY_LEVELS]
    values: dict[tuple[int, int], np.ndarray] = {}  # nearly all paths scale a picture alike
    for odg, integral in methods:
        if (room := odg.geometry.largest_picture) not in values:
            values[room] = odg.brightness(picture)
        entropies.append(entropy_2d(reconstructed(odg, values[room], integral)))
    return entropies
