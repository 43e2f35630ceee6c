"""`snn-models cost`."""

import argparse
import json
from pathlib import Path
from typing import Any

from tonic_esimagenet.commands import positive_int, sensor_sides

from ..networks.names import MODEL_NAMES
from .options import add_hardware_options, add_neuron_option, given, is_first_process
from .output import ENERGIES, add_energy_options, add_plot_option


def add_to(subparsers: Any) -> None:
    summary = "count a network's parameters, operations and energy for one sample"
    parser = subparsers.add_parser("cost", help=summary, description=summary)
    add = parser.add_argument
    add("name", nargs="?", choices=MODEL_NAMES, metavar="NAME", help=", ".join(MODEL_NAMES))
    add("--run", dest="folder", type=Path, metavar="RUN", help="a trained network instead")
    add_neuron_option(parser)
    add("--json", action="store_true", help="print the figures as JSON")
    add_plot_option(parser, "them")
    add = parser.add_argument_group("at an assumed firing rate").add_argument
    add("--firing-rate", type=float, metavar="SHARE", help="default: 0.3, the paper's worst case")
    add("--size", type=sensor_sides, metavar="N|WxH", help="default: the run's, or 224")
    add("--steps", type=positive_int, metavar="N", help="time steps (default: the run's, or 8)")
    measured = parser.add_argument_group("at a run's measured firing rates")
    add = measured.add_argument
    add("--data", type=Path, metavar="DATA", help="what to run it on, as for evaluate")
    add("--samples", type=positive_int, metavar="N", help="only so many, evenly spread")
    add("--batch-size", type=positive_int, metavar="N", help="default: 32")
    add_hardware_options(measured)
    add_energy_options(parser)
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> None:
    from ..training.results.tables import as_text

    assumed = given(arguments, "firing_rate", "size", "steps")
    if not (arguments.name or arguments.folder):
        raise ValueError("give a network's NAME, or --run")
    if (arguments.data and (assumed or not arguments.folder)) or (
        arguments.samples and not arguments.data
    ):
        raise ValueError(
            "--run and --data go together, and with --samples, but without --firing-rate, "
            "--size or --steps"
        )
    cost, basis = _measured(arguments) if arguments.data else _assumed(arguments, assumed)
    if not is_first_process():
        return
    rows = [["layer", "parameters", "additions", "multiplications", "mJ", "spikes in"]]
    for layer in (*cost["layers"], cost | {"name": "total", "input_rate": None}):
        counts = (f"{layer[key]:,}" for key in rows[0][1:4])
        rate = "" if layer["input_rate"] is None else f"{layer['input_rate']:.1%}"
        rows.append([layer["name"], *counts, f"{layer['energy'] * 1e3:.6f}", rate])
    print(json.dumps(cost) if arguments.json else f"{as_text(rows, 1)}\n{basis}")
    if arguments.plot:
        from tonic_esimagenet.plots import save_figure

        from ..training.results.plots.activity import plot_cost

        save_figure(plot_cost(cost), arguments.plot)


def _assumed(arguments: argparse.Namespace, options: dict[str, Any]) -> tuple[Any, str]:
    from tonic_esimagenet import ODG, make_path

    from ..analysis.cost import WORST_FIRING_RATE, count_cost
    from ..networks.factory import create_model
    from ..training.results.trial import open_network

    model, known = open_network(arguments.folder or create_model(arguments.name), arguments.neuron)
    _check_name(arguments, model)
    shape = known["input_shape"] or (8, 2, 224, 224)
    odg = ODG(options.get("size"), path=make_path(steps=options.get("steps", 8)))  # checks both
    width, height = odg.sensor_size[:2] if "size" in options else shape[:-3:-1]
    steps, rate = options.get("steps", shape[0]), options.get("firing_rate", WORST_FIRING_RATE)
    energies = given(arguments, *ENERGIES)
    cost = count_cost(model, firing_rate=rate, size=(width, height), steps=steps, **energies)
    return cost.summary(), f"for one sample of {width}x{height}, at an assumed rate of {rate:.1%}"


def _measured(arguments: argparse.Namespace) -> tuple[Any, str]:
    from dataclasses import replace

    from ..training.data.opening import spread_rows
    from ..training.results.evaluation import evaluate_trial
    from ..training.results.trial import open_trial

    trial = open_trial(arguments.folder, arguments.data, arguments.neuron)
    _check_name(arguments, trial.model)
    whole = len(trial.inputs)
    if (arguments.samples or whole) < whole:
        rows = spread_rows(whole, arguments.samples)
        trial = replace(trial, inputs=replace(trial.inputs, rows=rows))
    result = evaluate_trial(trial, **given(arguments, "batch_size", "device", "workers", *ENERGIES))
    return result["cost"], f"the mean over {result['samples']:,} of {whole:,} samples"


def _check_name(arguments: argparse.Namespace, model: Any) -> None:
    if arguments.name not in (None, name := model.config["name"]):
        raise ValueError(f"{arguments.folder} holds a {name}, not a {arguments.name}")
