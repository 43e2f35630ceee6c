"""The full evaluation beside a bare forward pass, and what a result of ImageNet's size takes."""

import json
from itertools import cycle, islice

import numpy as np
import torch
from timing import best_times, seconds
from torch import nn

from snn_models import LIF, MultiStep, create_model, evaluate
from tonic_esimagenet import ODG, Samples

QUIETLY = {"device": "cpu", "workers": 0, "progress": False}


def small_network():
    def stage(inputs, outputs):
        return (
            nn.Conv2d(inputs, outputs, 3, padding=1),
            nn.BatchNorm2d(outputs),
            LIF(),
            nn.MaxPool2d(2),
        )

    return MultiStep(*stage(2, 32), *stage(32, 64), nn.Flatten(), nn.Linear(64 * 8 * 8, 10))


@torch.no_grad()
def fit_norms(model, frames):
    """With the statistics that they start with, the deeper layers would never fire."""
    torch.optim.swa_utils.update_bn([frames], model)
    model.eval()


def run(photos):
    cases = {
        "LIF ResNet-18, 224×224": (create_model("lif_resnet18"), ODG(), 16),
        "LIF ResNet-18, 32×32": (create_model("lif_resnet18"), ODG(32), 512),
        "two convolutions in MultiStep, 32×32": (small_network(), ODG(32), 1024),
    }
    for name, (model, odg, count) in cases.items():
        frames = [frames for _, frames in islice(Samples(photos, odg), count)]
        data = [(sample, 0) for sample in islice(cycle(frames), count)]
        batches = torch.from_numpy(np.stack([sample for sample, _ in data])).split(32)

        @torch.no_grad()
        def forward(model=model, batches=batches):
            for batch in batches:
                model(batch)

        fit_norms(model, batches[0][:4])
        bare, full = best_times(
            lambda: seconds(forward),
            lambda model=model, data=data: seconds(evaluate, model, data, **QUIETLY),
        )
        yield f"evaluate, {name}", f"{full / bare - 1:+.0%} beside a bare forward pass", "< +15%"
    rng = np.random.default_rng(0)
    data = [(row, n % 1000) for n, row in enumerate(rng.random((50_000, 1, 16), np.float32))]
    result = evaluate(nn.Linear(16, 1000), data, batch_size=500, **QUIETLY)
    yield "its JSON, 50,000 samples of 1,000 classes", f"{len(json.dumps(result)) / 1e6:.1f} MB", ""
