"""`es-imagenet stats`."""

import argparse
from collections.abc import Iterator
from typing import Any

from . import analysing

_BARS = " ▁▂▃▄▅▆▇█"


def add_to(subparsers: Any) -> None:
    summary = "measure event rates, and find the threshold for a wanted one"
    parser = analysing.add_parser(subparsers, "stats", summary, "pictures, or an event dataset")
    parser.add_argument("--rate", type=_rate, help="a wanted event rate, such as 0.05 or 5%%")
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> int:
    from ..analysis import event_statistics

    statistics = event_statistics(**analysing.options(arguments))
    summary = statistics.summary()
    threshold = None
    if arguments.rate is not None:
        threshold = statistics.threshold_for(arguments.rate)
        summary["wanted"] = {"threshold": threshold, "event_rate": statistics.rate_at(threshold)[0]}
    return analysing.finish(
        arguments, statistics, "plot_event_rates", summary, _lines(summary), threshold=threshold
    )


def _rate(text: str) -> float:
    try:
        rate = float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    except ValueError:
        rate = 0
    if not 0 < rate < 1:
        raise argparse.ArgumentTypeError(f"expected a share such as 0.05 or 5%, not {text!r}")
    return rate


def _lines(summary: dict[str, Any]) -> Iterator[str]:
    yield f"{summary['samples']:,} samples at threshold {summary['threshold']:g}"
    rate = f"event rate {summary['event_rate']:.2%} ± {summary['event_rate_std']:.2%}"
    if summary["basis"] == "frames":
        yield f"{rate} in frames"
    else:
        yield f"{rate}, and {summary['frame_event_rate']:.2%} in frames"
    counts = summary["histograms"]
    most = max(counts["on"] + counts["off"])
    for name in ("on", "off"):
        bars = "".join(_BARS[-(-count * 8 // most)] for count in counts[name])
        mean = summary[f"{name}_rate"]
        yield f"{name.upper():3} {mean:6.2%}   0 |{bars}| {counts['edges'][-1]:.1%}"
    if "sweep" in summary:
        yield "threshold  event rate"
        for row in summary["sweep"][::2]:
            yield "{threshold:9.2f}  {event_rate:6.2%} ± {event_rate_std:.2%}".format(**row)
    if "wanted" in summary:
        yield "--threshold {threshold:g} gives {event_rate:.2%}".format(**summary["wanted"])
