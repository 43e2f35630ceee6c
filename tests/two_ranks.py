"""Run by torchrun: each rank learns from its half of a batch, and saves what came of it.

Then they train and evaluate in the same processes, as a user's script would.
"""

import sys
from pathlib import Path

import torch

from snn_models import Recipe, create_model, evaluate, train
from snn_models.training.hardware import connect
from snn_models.training.learner import Learner

CASES = {
    "fused": ("liaf_resnet18", torch.float32),
    "plain": ("lif_resnet18", torch.float64),
    "2d": ("resnet18_2d", torch.float32),
}


def one_step(case, hardware):
    """The gradients and running statistics of two accumulated batches of eight."""
    name, dtype = CASES[case]
    torch.manual_seed(0)
    # Out of reach, the threshold cannot turn float32's rounding into a different reset.
    model = create_model(name, 4, **({"threshold": 1e6} if case == "fused" else {})).to(dtype)
    shape = (2, 8, 1, 40, 40) if "2d" in name else (2, 8, 2, 2, 40, 40)
    frames = (torch.rand(shape) < 0.1).byte()
    frames[:, 1::2] *= 3  # so that the ranks' own statistics differ
    own = slice(hardware.rank, None, hardware.processes)
    batches = ([batch[own], (torch.arange(8) % 4)[own]] for batch in frames)
    Learner(model, Recipe(accumulate=2), hardware, torch.float32).step(batches, 1e-3)
    return {key: p.grad for key, p in model.named_parameters()}, dict(model.named_buffers())


if __name__ == "__main__":
    folder, hardware = Path(sys.argv[1]), connect("cpu")
    results = {case: one_step(case, hardware) for case in CASES}
    torch.save(results, folder / f"{hardware.rank}.pt")
    options = {"device": "cpu", "progress": False}
    last = train(
        folder / "data", "liaf_resnet18", folder / "run", odg={"size": 16}, epochs=1, **options
    )
    assert evaluate(folder / "run", folder / "data", **options)["loss"] == last["val"]["loss"]
