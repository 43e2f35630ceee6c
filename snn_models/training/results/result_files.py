"""A folder with every table and figure of an evaluation."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

from tonic_esimagenet import Samples
from tonic_esimagenet.plots import save_figure

from .plots.accuracy import plot_class_accuracy, plot_confusion, plot_time_steps
from .plots.activity import plot_cost, plot_firing_rates
from .plots.raster import plot_spikes
from .tables import as_csv, write_text
from .trial import Trial


def write_results(folder: Path, trial: Trial, result: dict[str, Any]) -> None:
    """`trial` is of a folder's data, whose samples have names."""
    classes, samples = result["classes"], Samples(trial.inputs.dataset)
    answers = zip(result["labels"], result["predictions"], result["probabilities"], strict=True)
    by_class = (result[key] for key in ("class_ids", "classes", "class_samples", "class_accuracy"))
    tables = {
        "predictions": [
            ("sample", "label", "prediction", "class", "predicted class", "probability"),
            *(
                (samples.name(row), label, answer, classes[label], classes[answer], share)
                for row, (label, answer, share) in enumerate(answers)
            ),
        ],
        "classes": [("id", "class", "samples", "top1"), *zip(*by_class, strict=True)],
    }
    write_text(folder / "result.json", json.dumps(result))
    for name, rows in tables.items():
        write_text(folder / f"{name}.csv", as_csv(rows))
    has_spikes = bool(result["firing_rates"])
    figures: dict[str, tuple[bool, Callable[[Any], Any]]] = {
        "confusion": (True, plot_confusion),
        "classes": (True, plot_class_accuracy),
        "cost": (result["cost"], plot_cost),
        "time_steps": (bool(result["accuracy_by_time_steps"]), plot_time_steps),
        "firing_rates": (has_spikes, plot_firing_rates),
        "spikes": (has_spikes, lambda _: plot_spikes(trial.model, trial.inputs[0][0])),
    }
    for name, (applies, plot) in figures.items():
        if applies:
            save_figure(plot(result), folder / f"{name}.pdf")
        else:  # another network's would pass for this one's
            (folder / f"{name}.pdf").unlink(missing_ok=True)
