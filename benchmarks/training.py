"""What the training loop adds to the network's own work, and the demo."""

import tempfile
from pathlib import Path
from unittest.mock import patch

from timing import class_folders, python, seconds

from snn_models import train
from snn_models.training.learner import Learner
from tonic_esimagenet import ODG, convert
from tonic_esimagenet.pictures.files import find_pictures


def overhead(data, out, batch_size):
    """The second epoch's time over that of its updates, each timed with its batch at hand."""
    update, times = Learner.update, []

    def timed_update(learner, batches, *rest):
        loaded, result = iter([next(batches)]), []
        times.append(seconds(lambda: result.append(update(learner, loaded, *rest).cpu())))
        return result[0].to(learner.hardware.device)

    with patch.object(Learner, "update", timed_update):
        last = train(data, "lif_resnet18", out, epochs=2, batch_size=batch_size, progress=False)
    return last["train"]["samples"] / last["samples_per_second"] / sum(times[len(times) // 2 :]) - 1


def run(photos):
    with tempfile.TemporaryDirectory() as temporary:
        for size, batch_size, count in ((None, 4, 44), (32, 32, 640)):
            scratch = Path(temporary, str(size))
            pictures = class_folders(scratch / "pictures", list(find_pictures(photos)), count, 10)
            convert(pictures, scratch / "packed", ODG(size), packed=True, progress=False)
            added = overhead(scratch / "packed", scratch / "run", batch_size)
            yield (
                f"the loop and loading, {size or 224}², batch {batch_size}",
                f"{added:.1%} on top of the updates",
                "< 5 %",
            )
        printed = []
        time = seconds(
            lambda: printed.append(
                python("-m", "snn_models", "demo", "--out", Path(temporary, "demo"))
            )
        )
        yield "`snn-models demo`", f"{time:.0f} s; {printed[0].splitlines()[-2]}", "≤ 120 s, ≥ 90 %"
