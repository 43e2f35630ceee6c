"""Does learning from converted pictures help on a real event camera? python nmnist_transfer.py ROOT

A small spiking network learns scikit-learn's digits through ODG, and then N-MNIST's recordings.
The same network also learns the recordings from scratch.
"""

import argparse
import statistics
from pathlib import Path

import numpy as np
import tonic
import torch
from PIL import Image, ImageOps
from sklearn.datasets import load_digits
from torch import nn

from snn_models import LIF, MultiStep, train
from tonic_esimagenet import ODG, ODGDataset

SIDE, TIME_STEPS = 34, 8
EVENT = np.dtype([("x", int), ("y", int), ("t", int), ("p", int)])


def network(seed):
    def stage(inputs, outputs, stride):
        convolution = nn.Conv2d(inputs, outputs, 3, stride, padding=1, bias=False)
        return convolution, nn.BatchNorm2d(outputs), LIF(spike_grad="atan")

    torch.manual_seed(seed)
    return MultiStep(
        *stage(2, 16, 2), *stage(16, 32, 2), *stage(32, 64, 2),
        nn.Flatten(), nn.Dropout(0.3), nn.Linear(64 * 5 * 5, 10),
    )  # fmt: skip


def converted_digits():
    """Digits of 8×8, at the size and place that MNIST's have on the camera."""
    digits, pictures = load_digits(), []
    for levels, label in zip(digits.images, digits.target, strict=True):
        picture = Image.fromarray((levels * 255 / 16).astype(np.uint8))
        picture = picture.resize((20, 20), Image.Resampling.BICUBIC)
        pictures.append((ImageOps.expand(picture, (SIDE - 20) // 2), label))
    return ODGDataset(pictures, ODG(size=SIDE, output="frames"))


def recordings(folder):
    """Frames that say where any event fell, as ODG's do. The digits take turns."""
    to_frames = tonic.transforms.ToFrame((SIDE, SIDE, 2), n_time_bins=TIME_STEPS)
    turns = sorted(
        (turn, digit, file)
        for digit in range(10)
        for turn, file in enumerate(sorted((folder / str(digit)).glob("*.bin")))
    )
    return [
        (to_frames(tonic.io.read_mnist_file(str(file), EVENT)).clip(max=1).astype(np.uint8), digit)
        for _, digit, file in turns
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root", type=Path, help="holds train/<digit>/*.bin and val/<digit>/*.bin")
    parser.add_argument("--out", type=Path, default=Path("runs/nmnist"))
    parser.add_argument("--recordings", type=int, nargs="+", default=[100, 600])
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--epochs", type=int, default=30)
    arguments = parser.parse_args()

    training, validation = (recordings(arguments.root / split) for split in ("train", "val"))
    options = {"lr": 0.004, "batch_size": 20, "augment": ["shift"], "progress": False}
    pretrained = arguments.out / "digits"
    train(
        {"train": converted_digits()},
        network(0),
        pretrained,
        epochs=arguments.epochs // 2 or 1,
        **options,
    )
    for count in arguments.recordings:
        data = {"train": training[:count], "val": validation}
        for start, init in (("scratch", None), ("digits", pretrained)):
            accuracies = []
            for seed in range(arguments.seeds):
                out = arguments.out / f"{count}-from-{start}-{seed}"
                last = train(
                    data,
                    network(seed),
                    out,
                    init=init,
                    seed=seed,
                    epochs=arguments.epochs,
                    **options,
                )
                accuracies.append(100 * last["val"]["top1"])
            each = ", ".join(f"{accuracy:.1f}" for accuracy in accuracies)
            print(f"{count} recordings, from {start}: {statistics.mean(accuracies):.1f} % ({each})")


if __name__ == "__main__":
    main()
