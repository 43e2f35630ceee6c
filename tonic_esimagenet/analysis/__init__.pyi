from .entropy import EntropyComparison as EntropyComparison
from .entropy import compare_entropy as compare_entropy
from .entropy import entropy_2d as entropy_2d
from .event_rates import EventStatistics as EventStatistics
from .event_rates import event_statistics as event_statistics
from .fidelity import Fidelity as Fidelity
from .fidelity import compare_reconstructions as compare_reconstructions
from .fidelity import ssim as ssim
