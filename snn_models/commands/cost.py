"""`snn-models cost`."""

import argparse
import json
from pathlib import Path
from typing import Any

from tonic_esimagenet.commands import positive_int, sensor_sides

from ..networks.names import MODEL_NAMES
from .options import add_neuron_option, given


def add_to(subparsers: Any) -> None:
    summary = "count a network's parameters, operations and energy for one sample"
    parser = subparsers.add_parser("cost", help=summary, description=summary)
    add = parser.add_argument
    add("name", choices=MODEL_NAMES, metavar="NAME", help=", ".join(MODEL_NAMES))
    add("--json", action="store_true", help="print the figures as JSON")
    add("--plot", type=Path, metavar="FILE", help="also draw them, as PNG, SVG or PDF")
    add = parser.add_argument_group("at an assumed firing rate").add_argument
    add("--firing-rate", type=float, metavar="SHARE", help="default: 0.3, the paper's worst case")
    add("--size", type=sensor_sides, metavar="N|WxH", help="default: 224")
    add("--steps", type=positive_int, metavar="N", help="default: 8")
    measured = parser.add_argument_group("at measured firing rates")
    add = measured.add_argument
    add("--run", dest="folder", type=Path, metavar="RUN", help="a trained network")
    add("--data", type=Path, metavar="DATA", help="what to run it on")
    add("--samples", type=positive_int, default=64, metavar="N", help="default: 64")
    add_neuron_option(measured)
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> None:
    assumed = given(arguments, "firing_rate", "size", "steps")
    if bool(arguments.folder) != bool(arguments.data) or (arguments.folder and assumed):
        raise ValueError("--run and --data go together, without --firing-rate, --size or --steps")
    cost = _measured(arguments) if arguments.folder else _assumed(arguments.name, assumed)
    if arguments.json:
        print(json.dumps(cost.summary()))
    else:
        counts = f"{'parameters':>12}{'additions':>17}{'multiplications':>17}"
        print(f"{'layer':24}{counts}{'mJ':>9}  spikes in")
        for layer in (*cost.layers, cost.total):
            rate = "" if layer.input_rate is None else f"{layer.input_rate:11.1%}"
            print(
                f"{layer.name:24}{layer.parameters:12,}{layer.additions:17,.0f}"
                f"{layer.multiplications:17,.0f}{layer.energy * 1e3:9.3f}{rate}"
            )
    if arguments.plot:
        from tonic_esimagenet.plots import save_figure

        from ..training.plots.activity import plot_cost

        save_figure(plot_cost(cost), arguments.plot)


def _assumed(name: str, options: dict[str, Any]) -> Any:
    from tonic_esimagenet import ODG, make_path

    from ..analysis.cost import count_cost
    from ..networks.factory import create_model

    odg = ODG(options.get("size"), path=make_path(steps=options.get("steps", 8)))  # checks both
    options["size"] = odg.sensor_size[:2]
    return count_cost(create_model(name), **options)


def _measured(arguments: argparse.Namespace) -> Any:
    from ..analysis.cost import count_cost
    from ..training.evaluation import open_trial, spread_samples

    trial = open_trial(arguments.folder, arguments.data, arguments.neuron)
    if (name := trial.model.config["name"]) != arguments.name:
        raise ValueError(f"{arguments.folder} holds a {name}, not a {arguments.name}")
    return count_cost(trial.model, spread_samples(trial.inputs, arguments.samples, "cpu"))
