"""`snn-models evaluate`."""

import argparse
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from .options import given, is_first_process
from .output import ENERGIES, add_energy_options, add_network_arguments, add_plot_option

_WORST_CLASSES = 5


def add_to(subparsers: Any) -> None:
    summary = "measure a trained network's accuracy, firing rates and energy"
    parser = subparsers.add_parser("evaluate", help=summary, description=summary)
    add_network_arguments(parser)
    add = parser.add_argument
    add("data", type=Path, metavar="DATA", help="an event dataset, or pictures in class folders")
    add_plot_option(parser, "an overview")
    add("--out", type=Path, metavar="FOLDER", help="also write every table and figure there")
    add_energy_options(parser)
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> None:
    from ..training.results.evaluation import evaluate_trial
    from ..training.results.trial import open_trial

    trial = open_trial(arguments.folder, arguments.data, arguments.neuron)
    if arguments.out:  # before the work, which may take an hour
        arguments.out.expanduser().mkdir(parents=True, exist_ok=True)
    result = evaluate_trial(trial, **given(arguments, "batch_size", "device", "workers", *ENERGIES))
    if not is_first_process():
        return
    print(json.dumps(result) if arguments.json else "\n".join(_lines(result)))
    if arguments.plot:
        from tonic_esimagenet.plots import save_figure

        from ..training.results.plots.accuracy import plot_evaluation

        save_figure(plot_evaluation(result), arguments.plot)
    if arguments.out:
        from ..training.results.result_files import write_results

        write_results(arguments.out.expanduser(), trial, result)


def _lines(result: dict[str, Any]) -> Iterator[str]:
    from ..training.results.tables import one_line

    which = "validation samples" if result["split"] == "val" else "samples, all of the data"
    top1, top5 = (f"{result[k]:.1%} ± {result['standard_error'][k]:.1%}" for k in ("top1", "top5"))
    yield f"{result['samples']:,} {which}: top-1 {top1}, top-5 {top5}, loss {result['loss']:.3f}"
    if curve := result["accuracy_by_time_steps"]:
        shown = sorted({*(2**n for n in range((len(curve) - 1).bit_length())), len(curve)})
        yield "top-1 by time steps: " + ", ".join(f"{n}: {curve[n - 1]:.1%}" for n in shown)
    pairs = zip(result["class_accuracy"], result["classes"], strict=True)
    worst = sorted(pair for pair in pairs if pair[0] is not None)[:_WORST_CLASSES]
    yield one_line("lowest by class: " + ", ".join(f"{name} {share:.1%}" for share, name in worst))
    if rates := result["firing_rates"]:
        ends = dict.fromkeys(pick(rates, key=rates.get) for pick in (min, max))
        yield "firing rates: " + " to ".join(f"{rates[name]:.1%} in {name}" for name in ends)
    cost = result["cost"]
    yield (
        f"one sample: {cost['additions']:,} additions, {cost['multiplications']:,} "
        f"multiplications, {cost['energy'] * 1e3:.4g} mJ"
    )
