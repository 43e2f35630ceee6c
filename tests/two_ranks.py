"""Run by torchrun: each rank learns from its half of a batch, and saves what came of it.

Then they train and evaluate in the same processes, as a user's script would.
"""

import signal
import sys
from pathlib import Path

import pytest
import torch
from training_fixtures import recordings, small_network, stored

from snn_models import Recipe, create_model, evaluate, load_checkpoint, train
from snn_models.training.data.loading import Batch
from snn_models.training.learner import Learner
from snn_models.training.network.classifier import Classifier
from snn_models.training.objective import Objective
from snn_models.training.process.hardware import connect

CASES = {
    "fused": ("liaf_resnet18", torch.float32),
    "plain": ("lif_resnet18", torch.float64),
    "2d": ("resnet18_2d", torch.float32),
}


def one_update(case, hardware):
    """The gradients and running statistics of two accumulated batches of eight."""
    name, dtype = CASES[case]
    torch.manual_seed(0)
    # Out of reach, the threshold cannot turn float32's rounding into a different reset.
    model = create_model(name, 4, **({"threshold": 1e6} if case == "fused" else {})).to(dtype)
    shape = (2, 8, 1, 40, 40) if "2d" in name else (2, 8, 2, 2, 40, 40)
    frames = (torch.rand(shape) < 0.1).byte()
    frames[:, 1::2] *= 3  # so that the ranks' own statistics differ
    own = slice(hardware.rank, None, hardware.processes)
    batches = (Batch(batch[own], (torch.arange(8) % 4)[own], None, []) for batch in frames)
    objective = Objective(Recipe(accumulate=2, batch_size=4))
    Learner(Classifier(model), objective, hardware, torch.float32).update(batches, 1e-3)
    return {key: p.grad for key, p in model.named_parameters()}, dict(model.named_buffers())


def stop_and_go_on(folder, rank, options):
    """A module with dropout, statistics of each rank's own, and samples of any length."""
    data = {"train": recordings(32, steps=(2, 3, 5)), "val": recordings(7, 1)}
    options = options | {"epochs": 2, "batch_size": 2, "sync_norms": False}
    whole, calls = small_network(dropout=0.5), []
    last = train(data, whole, folder / "whole", **options)
    alone = load_checkpoint(folder / "whole", small_network())
    torch.testing.assert_close(whole.state_dict(), alone.state_dict(), rtol=0, atol=0)

    def signal_the_second_rank_alone(network, _):
        calls.extend([1] * network.training)
        if rank == 1 and len(calls) == 3:
            signal.raise_signal(signal.SIGTERM)

    broken = small_network(dropout=0.5)
    broken.register_forward_pre_hook(signal_the_second_rank_alone)
    with pytest.raises(SystemExit):
        train(data, broken, folder / "broken", **options)
    assert stored(folder / "broken")["progress"]["step"] == 3
    again = train(data, small_network(dropout=0.5), folder / "broken", **options)
    assert again["val"] == last["val"]
    train(data, small_network(), folder / "shared", **options | {"sync_norms": None})


if __name__ == "__main__":
    folder, hardware = Path(sys.argv[1]), connect("cpu")
    results = {case: one_update(case, hardware) for case in CASES}
    torch.save(results, folder / f"{hardware.rank}.pt")
    options = {"device": "cpu", "progress": False}
    last = train(
        folder / "data", "liaf_resnet18", folder / "run", odg={"size": 16}, epochs=1, **options
    )
    assert evaluate(folder / "run", folder / "data", **options)["loss"] == pytest.approx(
        last["val"]["loss"]
    )
    stop_and_go_on(folder, hardware.rank, options)
    teacher = torch.nn.Sequential(torch.nn.AdaptiveAvgPool2d(1), torch.nn.Flatten())
    options |= {"odg": {"size": 16}, "epochs": 1, "teacher": teacher, "holdout": 0.5}
    last = train(folder / "flat", "resnet18_2d", folder / "taught", freeze_norms=True, **options)
    assert last["agreement"]["samples"] == 5
    student = load_checkpoint(folder / "taught")
    assert student.layer1[0].bn1.running_mean.any()
    assert not student.layer2[0].bn1.running_mean.any()
