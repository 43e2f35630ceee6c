"""The paper's analyses. Each takes a folder, or any sequence of pictures or event samples."""

from .entropy import EntropyComparison, compare_entropy, entropy_2d
from .event_rates import EventStatistics, event_statistics
from .fidelity import Fidelity, compare_reconstructions, ssim

__all__ = [
    "EntropyComparison",
    "EventStatistics",
    "Fidelity",
    "compare_entropy",
    "compare_reconstructions",
    "entropy_2d",
    "event_statistics",
    "ssim",
]
