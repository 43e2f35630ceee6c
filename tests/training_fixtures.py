"""What the tests of training share."""

import json

import numpy as np
import snntorch
import torch
from PIL import Image
from torch import nn

from snn_models import MultiStep
from snn_models.networks.checkpoint import read_checkpoint

QUIET = {"progress": False, "device": "cpu"}


def write_stripes(root, counts=(24, 7)):
    """Stripes that stand or lie, which any network can learn to tell apart."""
    rng = np.random.default_rng(0)
    for split, count in zip(("train", "val"), counts, strict=True):
        for number in range(count):
            stripes = np.tile(rng.integers(0, 256, 16, np.uint8), (16, 1))
            name, pixels = ("standing", stripes) if number % 2 else ("lying", stripes.T)
            (root / split / name).mkdir(parents=True, exist_ok=True)
            Image.fromarray(pixels).save(root / split / name / f"{number}.png")
    return root


def recordings(count, seed=0, classes=2, steps=(4,), dtype=np.int16):
    """Counts (T, 2, 6, 5), of which the label's row is the busiest."""
    rng, pairs = np.random.default_rng(seed), []
    for number in range(count):
        frames = rng.poisson(0.1, (steps[number % len(steps)], 2, 6, 5))
        frames[:, :, number % classes] += rng.poisson(2, frames[:, :, 0].shape)
        pairs.append((frames.astype(dtype), number % classes))
    return pairs


def small_network(classes=2, seed=0, dropout=0.0, beta=0.5):
    torch.manual_seed(seed)
    return MultiStep(
        nn.Conv2d(2, 4, 3, padding=1, bias=False),
        nn.BatchNorm2d(4),
        snntorch.Leaky(beta, init_hidden=True),
        nn.AdaptiveAvgPool2d(3),
        nn.Flatten(),
        nn.Dropout(dropout),
        nn.Linear(36, classes),
    )


def stored(folder):
    return read_checkpoint(folder / "checkpoint.pt")


def metrics(folder):
    lines = map(json.loads, (folder / "metrics.jsonl").read_text().splitlines())
    return [{key: line[key] for key in line if key != "samples_per_second"} for line in lines]


def assert_same_weights(first, second):
    torch.testing.assert_close(stored(first)["weights"], stored(second)["weights"], rtol=0, atol=0)
