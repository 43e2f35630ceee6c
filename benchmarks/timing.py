"""What the benchmarks share. Each `run(photos)` yields rows of (work, figure, target)."""

import re
import shutil
import subprocess
import sys
import time
from itertools import cycle, islice
from pathlib import Path

import numpy as np

ROUNDS = 3


def best_times(*timings, rounds=ROUNDS):
    """Rounds take turns, so that a busy moment does not fall on one side alone."""
    return np.min([[timing() for timing in timings] for _ in range(rounds)], axis=0).tolist()


def seconds(work, *arguments, **options):
    start = time.perf_counter()
    work(*arguments, **options)
    return time.perf_counter() - start


def each(work, items):
    """A timing of `work` for one of `items`, on average."""

    def all_items():
        for item in items:
            work(item)

    return lambda: seconds(all_items) / len(items)


def python(*arguments, **options):
    """What a new interpreter prints."""
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, check=True, capture_output=True, text=True, **options).stdout


def memory(field, file="status"):
    """A line of Linux's account of this process, in bytes. `ru_maxrss` would count the parent."""
    return 1024 * int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self", file).read_text())[1])


def class_folders(root, pictures, count, classes):
    """`count` copies of the pictures, dealt out to `classes` folders."""
    for number, picture in enumerate(islice(cycle(map(Path, pictures)), count)):
        folder = root / f"class{number % classes}"
        folder.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(picture, folder / f"{number}{picture.suffix}")
    return root
