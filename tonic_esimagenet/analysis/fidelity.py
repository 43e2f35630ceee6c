"""How near the reconstructions come to a picture's true brightness."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy import ndimage

from ..odg.transform import ODG
from ..transforms.reconstruction import reconstructions
from .alignment import reconstructed, shared_region
from .survey import Pictures, Subject, survey

_RADIUS = 5


def ssim(first: np.ndarray, second: np.ndarray) -> float:
    """Structural similarity (Wang et al. 2004) of two (H, W) pictures with levels in 0..255."""
    a, b = np.asarray(first, np.float64), np.asarray(second, np.float64)
    if a.shape != b.shape or a.ndim != 2 or min(a.shape) <= 2 * _RADIUS:
        raise ValueError(f"expected two pictures of one size, 11×11 or more: {a.shape}, {b.shape}")
    moments = np.stack([a, b, a * a + b * b, a * b])
    local = ndimage.gaussian_filter(moments, 1.5, radius=_RADIUS, axes=(1, 2))
    mean_a, mean_b, squares, product = local[:, _RADIUS:-_RADIUS, _RADIUS:-_RADIUS]
    cross, norms = 2 * mean_a * mean_b, mean_a**2 + mean_b**2
    c1, c2 = (0.01 * 255) ** 2, (0.03 * 255) ** 2
    return float(
        np.mean((cross + c1) / (norms + c1) * (2 * product - cross + c2) / (squares - norms + c2))
    )


@dataclass(frozen=True)
class Fidelity:
    """For each reconstruction, every picture's SSIM and correlation with its brightness."""

    ssim: dict[str, np.ndarray]
    correlation: dict[str, np.ndarray]
    failed: list[str]

    def summary(self) -> dict[str, Any]:
        """The means as JSON values."""
        return {
            "samples": len(next(iter(self.ssim.values()))),
            "ssim": {name: float(values.mean()) for name, values in self.ssim.items()},
            "correlation": {
                name: float(values.mean()) for name, values in self.correlation.items()
            },
            "failed": self.failed,
        }


def compare_reconstructions(
    source: Subject, odg: ODG | None = None, *, workers: int | None = None, progress: bool = False
) -> Fidelity:
    """Events hold no level and no scale, so each result gets the best of both before its SSIM."""
    pictures = Pictures(source, odg)
    methods, failed = reconstructions(pictures.odg), list[str]()
    rows = survey(partial(_scores, pictures, methods), len(pictures), workers, progress, failed)
    table = np.reshape([row for row in rows if row], (-1, len(methods), 2))
    if not len(table):
        raise ValueError("no picture covers 11×11 pixels of the sensor, which SSIM needs")
    similarity, correlation = (dict(zip(methods, part, strict=True)) for part in table.T)
    return Fidelity(similarity, correlation, failed)


def _scores(pictures: Pictures, methods: dict[str, Any], index: int) -> list[tuple[float, float]]:
    value = pictures.odg.brightness(pictures[index])
    truth = value[shared_region(pictures.odg, value)[1]].astype(np.float64)
    if min(truth.shape) <= 2 * _RADIUS:
        return []
    scores = []
    for method in methods.values():
        guess = reconstructed(pictures.odg, value, method).astype(np.float64)
        guess = (guess - guess.mean()) / (guess.std() or 1)
        slope = float(np.mean(guess * truth))
        scores.append((ssim(truth.mean() + slope * guess, truth), slope / (truth.std() or 1)))
    return scores
