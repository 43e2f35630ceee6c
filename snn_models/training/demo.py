"""The whole product in a minute, on data that comes with scikit-learn."""

from pathlib import Path
from typing import Any

import numpy as np
from sklearn.datasets import load_digits, load_sample_image
from sklearn.model_selection import train_test_split

from tonic_esimagenet import ODG, ODGDataset
from tonic_esimagenet.plots import plot_picture, save_figure

from .start import train

MODEL = "lif_resnet18"
PICTURE_NAME = "events.png"


class _Digits(list[tuple[np.ndarray, int]]):
    classes = tuple("0123456789")


def run_demo(out: Path, epochs: int) -> dict[str, Any]:
    """Train on handwritten digits as events, and draw what ODG makes of a photograph."""
    digits = load_digits()
    pairs = list(zip(digits.images / 16, digits.target.tolist(), strict=True))
    learn, held_out = train_test_split(pairs, test_size=0.2, random_state=0, stratify=digits.target)
    odg = ODG(size=24, output="frames")
    data = {"train": ODGDataset(_Digits(learn), odg), "val": ODGDataset(_Digits(held_out), odg)}
    last = train(data, MODEL, out, epochs=epochs, augment=())  # a mirrored digit is none
    title = "Photograph by danielbuechele, CC BY 2.0"
    save_figure(plot_picture(load_sample_image("china.jpg"), title=title), out / PICTURE_NAME)
    return last
