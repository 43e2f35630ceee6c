"""`snn-models train`."""

import argparse
from pathlib import Path
from typing import Any

from tonic_esimagenet.commands import add_odg_options, odg_options, positive_int

from ..networks.names import MODEL_NAMES
from ..training.recipe import AUGMENTATIONS, OPTIMIZERS, RECIPES
from .options import add_hardware_options, count, given, is_first_process


def add_to(subparsers: Any) -> None:
    summary = "train a network; run it again to go on after an interruption"
    parser = subparsers.add_parser("train", help=summary, description=summary)
    add = parser.add_argument
    add("data", type=Path, metavar="DATA", help="an event dataset, or pictures in class folders")
    add("--model", required=True, choices=MODEL_NAMES, metavar="NAME", help=", ".join(MODEL_NAMES))
    add("--out", required=True, type=Path, metavar="RUN", help="the run's folder")
    add("--pretrained", metavar="imagenet|FILE", help="start from ImageNet weights")
    add("--classes", type=_classes, metavar="N|A,B,...", help="the first N, or these ids or names")
    add("--holdout", type=float, metavar="SHARE", help="validate on part of the training split")
    add("--reconstruction", choices=("edge-integral", "least-squares"), help="a 2D network's input")
    add("--seed", type=count, help="of weights, order and augmentation (default: 0)")

    add = parser.add_argument_group("the recipe, and changes to it").add_argument
    add("--recipe", choices=RECIPES, help="ours (default) or the paper's")
    add("--epochs", type=positive_int, metavar="N", help="default: 25")
    add("--batch-size", type=positive_int, metavar="N", help="for each process and forward pass")
    add("--accumulate", type=positive_int, metavar="N", help="forward passes for each update")
    add("--optimizer", choices=OPTIMIZERS)
    add("--lr", type=float, help="the highest learning rate")
    add("--warmup", type=float, metavar="SHARE", help="of the run, over which the rate rises")
    add("--weight-decay", type=float, metavar="X")
    add("--label-smoothing", type=float, metavar="X")
    add("--augment", type=_augment, metavar="A,B|none", help=f"of {', '.join(AUGMENTATIONS)}")
    add(
        "--train-steps",
        type=positive_int,
        metavar="N",
        help="random time steps to learn from",
    )

    add_odg_options(parser.add_argument_group("converting pictures"))
    machine = parser.add_argument_group("the machine")
    add_hardware_options(machine)
    add = machine.add_argument
    add("--precision", choices=("float32", "bfloat16", "float16"), help="default: the fastest")
    add("--checkpoint-seconds", type=float, metavar="S", help="between checkpoints (default: 120)")
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> None:
    from ..training.report import summary
    from ..training.start import train

    names = vars(arguments).keys() - {"run", "size", "threshold", "path"}
    last = train(**given(arguments, *names), odg=odg_options(arguments))
    if is_first_process():
        print(f"{arguments.out} is finished after {summary(last)}")


def _classes(text: str) -> int | list[str]:
    return int(text) if text.isdecimal() else [name.strip() for name in text.split(",")]


def _augment(text: str) -> tuple[str, ...]:
    return tuple(name for name in text.lower().replace(",", " ").split() if name != "none")
