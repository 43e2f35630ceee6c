"""`snn-models train`."""

import argparse
from pathlib import Path
from typing import Any

from tonic_esimagenet.commands import add_odg_options, odg_options, positive_int

from ..networks.names import MODEL_NAMES
from ..training.settings.recipe import AUGMENTATIONS, LOSSES, OPTIMIZERS, RECIPES, SCHEDULES
from .options import add_hardware_options, count, given, is_first_process


def add_to(subparsers: Any) -> None:
    summary = "train a network; run it again to go on after an interruption"
    parser = subparsers.add_parser("train", help=summary, description=summary)
    add = parser.add_argument
    add("data", type=Path, metavar="DATA", help="events, or pictures: labelled, or with --teacher")
    add("--model", choices=MODEL_NAMES, metavar="NAME", help=", ".join(MODEL_NAMES))
    add("--out", required=True, type=Path, metavar="RUN", help="the run's folder")
    add(
        "--pretrained",
        type=_weights,
        metavar="imagenet|FILE|none",
        help="the weights to start from",
    )
    add("--init", type=Path, metavar="RUN|FILE", help="start from what fits of a trained network")
    add("--teacher", metavar="imagenet|FILE", help="learn from a ResNet that sees the pictures")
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
    add("--schedule", choices=SCHEDULES, help="how the rate falls (default: linear)")
    add("--warmup", type=float, metavar="SHARE", help="of the run, over which the rate rises")
    add("--weight-decay", type=float, metavar="X")
    add("--loss", choices=LOSSES, help="of the mean over time (default), or of each time step")
    add("--label-smoothing", type=float, metavar="X")
    add("--logit-weight", type=float, metavar="X", help="of a teacher's logits, beside its maps")
    add("--neuron", type=_settings, metavar="A=X,B=Y", help="such as spike_grad=atan,beta=0.5")
    add("--stage-rates", type=_numbers, metavar="A,B,C,D,E", help="shares of --lr: stages, head")
    add("--sync-norms", action=argparse.BooleanOptionalAction, help="share batch statistics")
    add(
        "--freeze-norms",
        action=argparse.BooleanOptionalAction,
        help="a ResNet's stages 2 to 4 keep their norms' starting statistics",
    )
    add("--augment", type=_augment, metavar="A,B|none", help=f"of {', '.join(AUGMENTATIONS)}")
    add("--zoom-area", type=float, metavar="SHARE", help="the least of a picture that zoom keeps")
    add("--mixup", type=float, metavar="ALPHA", help="blend pairs of samples")
    add("--cutmix", type=float, metavar="ALPHA", help="paste a part of one sample into another")
    add("--train-size", type=positive_int, metavar="N", help="the training samples' longer side")
    add("--train-steps", type=positive_int, metavar="N", help="random time steps to learn from")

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

    names = vars(arguments).keys() - {"run", "size", "threshold", "path", "model"}
    last = train(model=arguments.model, **given(arguments, *names), odg=odg_options(arguments))
    if is_first_process():
        print(f"{arguments.out} is finished after {summary(last)}")


def _classes(text: str) -> int | list[str]:
    return int(text) if text.isdecimal() else [name.strip() for name in text.split(",")]


def _weights(text: str) -> str | bool:
    return False if text == "none" else text


def _numbers(text: str) -> tuple[float, ...]:
    return tuple(map(float, text.split(",")))


def _settings(text: str) -> dict[str, Any]:
    settings = {}
    for name, equals, value in (pair.partition("=") for pair in text.split(",")):
        if not equals:
            raise argparse.ArgumentTypeError(f"expected NAME=VALUE, such as beta=0.5, not {name!r}")
        settings[name.strip().replace("-", "_")] = _value(value.strip())
    return settings


def _value(text: str) -> Any:
    try:
        return float(text)
    except ValueError:
        return {"true": True, "false": False}.get(text.lower(), text)


def _augment(text: str) -> tuple[str, ...]:
    return tuple(name for name in text.lower().replace(",", " ").split() if name != "none")
