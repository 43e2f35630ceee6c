"""The analyses and augmentations, beside decoding the pictures or copying the frames."""

import tempfile
from pathlib import Path

import numpy as np
from timing import best_times, class_folders, each, python, seconds

import tonic_esimagenet as es
from tonic_esimagenet import analysis
from tonic_esimagenet.pictures.decoding import read_picture
from tonic_esimagenet.pictures.files import find_pictures


def run(photos):
    files = list(find_pictures(photos))
    for name in ("event_statistics", "compare_reconstructions", "compare_entropy"):
        decoding, ours = best_times(
            each(read_picture, files),
            lambda name=name: seconds(getattr(analysis, name), files, workers=1) / len(files),
        )
        yield (
            f"{name}, one core",
            f"{ours / decoding:.1f} of Pillow's decoding time ({ours * 1e3:.1f} ms)",
            "",
        )
    frames = [es.ODG(output="frames")(read_picture(file)) for file in files[:50]]
    for transform in (
        es.RandomFlip(1),
        es.RandomShift(),
        es.ShuffleSteps(),
        es.RandomStepCrop(200),
        es.LeastSquares(),
    ):
        copying, ours = best_times(each(np.copy, frames), each(transform, frames))
        yield (
            type(transform).__name__,
            f"{ours / copying:.1f} of a copy's time ({ours * 1e6:.0f} µs)",
            "",
        )
    with tempfile.TemporaryDirectory() as temporary:
        many = class_folders(Path(temporary, "many"), files, 1000, 1)
        script = Path(__file__).parents[1] / "examples" / "paper_figures.py"
        time = seconds(python, script, many, Path(temporary, "figures"))
        yield "all of the paper's figures, 1,000 photographs", f"{time:.0f} s", "< 60 s"
