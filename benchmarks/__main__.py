"""Print every figure of the docs: python benchmarks PHOTOS [--only PART ...]"""

import argparse
from importlib import import_module
from pathlib import Path

PARTS = ("events", "storage", "analyses", "startup", "training", "networks")

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path, help="a folder of about 100 JPEG photographs")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    arguments = parser.parse_args()
    for part in arguments.only:
        print(f"\n## {part}\n\n| Work | Figure | Target |\n|---|---|---|")
        for row in import_module(part).run(arguments.photos.absolute()):
            print(f"| {' | '.join(row)} |", flush=True)
