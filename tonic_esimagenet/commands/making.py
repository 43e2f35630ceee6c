"""What the subcommands that work through a whole dataset share."""

import argparse
import sys
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING

from .runner import positive_int

if TYPE_CHECKING:
    from ..storage.manifest import Manifest


def add_workers_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--workers", type=positive_int, metavar="N", help="processes (default: one for each core)"
    )


def printable(text: str) -> str:
    """A file's name may hold line breaks, terminal codes and bytes of no encoding."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


def report(folder: Path, manifest: "Manifest") -> int:
    """Print what was made and what was left out, and give the exit status."""
    from ..storage.manifest import MANIFEST_NAME

    for entry in manifest.failed:
        print(printable(f"{entry.source}: {entry.reason}"), file=sys.stderr)
    made = ", ".join(f"{count:,} {split}" for split, count in manifest.samples.items()) or "no"
    print(printable(f"{folder}: {made} samples in {len(manifest.class_ids):,} classes"))
    if manifest.repaired:
        print(f"repaired: {manifest.repaired:,} samples were made again")
    if manifest.empty:
        print(f"{manifest.empty:,} of the samples have no events")
    reasons = Counter("unreadable" if entry.failed else entry.reason for entry in manifest.skipped)
    for reason, count in reasons.items():
        print(f"skipped {count:,}: {reason}")
    if reasons:
        print(printable(f"{folder / MANIFEST_NAME} lists each skipped file"))
    return int(bool(manifest.failed) or not manifest.samples)
