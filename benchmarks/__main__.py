"""Measure the speed of each part: python benchmarks PHOTOS [--only PART ...]"""

import argparse
import subprocess
import sys
from importlib import import_module
from pathlib import Path

PARTS = (
    "events",
    "storage",
    "loading",
    "analyses",
    "startup",
    "training",
    "evaluation",
    "networks",
    "own_networks",
)

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path, help="a folder of about 100 JPEG photographs")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    arguments = parser.parse_args()
    if len(arguments.only) > 1:  # each in a process of its own, without what the others imported
        for part in arguments.only:
            subprocess.run([sys.executable, __file__, arguments.photos, "--only", part], check=True)
    else:
        print(f"\n## {arguments.only[0]}\n\n| Work | Figure | Target |\n|---|---|---|", flush=True)
        for row in import_module(arguments.only[0]).run(arguments.photos.absolute()):
            print(f"| {' | '.join(row)} |", flush=True)
