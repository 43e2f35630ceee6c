"""The same command goes on with a run. No other passes for it."""

import os
import shutil
import signal
import subprocess
import sys
import time

import numpy as np
import pytest
import torch
from data_fixtures import tree, write_files, write_pictures
from PIL import ImageOps
from training_fixtures import (
    QUIET,
    assert_same_weights,
    metrics,
    recordings,
    small_network,
    stored,
    write_stripes,
)

from snn_models import Recipe, train
from snn_models.training import loop, plan, run_folder
from snn_models.training.learner import Learner
from tonic_esimagenet import ODG, ODGDataset, PictureFolder, RandomShift

OPTIONS = QUIET | {"epochs": 2, "batch_size": 4}
SIZE = {"odg": {"size": 16}}


class Noisy:
    def __len__(self):
        return 48

    def __getitem__(self, index):
        return np.random.rand(3, 2, 6, 5) + torch.rand(1).item(), index % 2


def before_update(monkeypatch, number, action):
    real, calls = Learner.update, iter(range(1, 10**6))

    def update(learner, *arguments):
        if next(calls) == number:
            action(learner)
        return real(learner, *arguments)

    monkeypatch.setattr(Learner, "update", update)


@pytest.mark.parametrize("update", [5, 12, 13])
def test_sigterm_saves_and_all_randomness_goes_on_as_it_would_have(update, tmp_path, monkeypatch):
    def run(name, seed=0):
        network = small_network(seed=seed, dropout=0.5)
        return train({"train": Noisy()}, network, tmp_path / name, **OPTIONS, mixup=0.5, cutmix=1)

    run("whole")
    handler = signal.getsignal(signal.SIGTERM)
    before_update(monkeypatch, update, lambda _: signal.raise_signal(signal.SIGTERM))
    with pytest.raises(SystemExit, match="143"):
        run("broken")
    assert stored(tmp_path / "broken")["progress"]["step"] == update
    assert signal.getsignal(signal.SIGTERM) is handler
    run("broken", seed=1)  # a script need not seed the weights that the checkpoint replaces
    assert_same_weights(tmp_path / "whole", tmp_path / "broken")
    assert [line["train"] for line in metrics(tmp_path / "broken")] == [
        pytest.approx(line["train"]) for line in metrics(tmp_path / "whole")
    ]


@pytest.mark.skipif(sys.platform != "linux", reason="as Slurm does it")
def test_sigterm_to_every_process_and_then_sigkill_leave_the_same_run(tmp_path):
    data, run = write_stripes(tmp_path / "data", (24, 2)), tmp_path / "run"
    options = {"epochs": 2, "batch_size": 2, "device": "cpu"}
    command = [sys.executable, "-m", "snn_models", "train", data, "--out", run, "--size=16"]
    command += [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
    command += ["--model=lif_resnet18", "--workers=1", "--checkpoint-seconds=0"]
    saved = None
    for ending, status in ((signal.SIGTERM, 143), (signal.SIGKILL, -9)):
        with subprocess.Popen(command, stderr=subprocess.PIPE, start_new_session=True) as process:
            while not (file := run / "checkpoint.pt").exists() or file.stat().st_mtime_ns == saved:
                assert process.poll() is None
                time.sleep(0.01)
            os.killpg(process.pid, ending)
            assert b"Traceback" not in process.communicate()[1]
        assert process.returncode == status
        assert len(stored(run)["progress"]["history"]) < 2
        saved = file.stat().st_mtime_ns
    for folder in (run, tmp_path / "whole"):
        train(data, "lif_resnet18", folder, **SIZE, **options, progress=False)
    assert_same_weights(run, tmp_path / "whole")


def test_an_epoch_is_safe_before_it_is_validated_within_the_batch_size(tmp_path, monkeypatch):
    def measure(model, inputs, hardware, batch_size, *_):
        assert batch_size == 4
        raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB")

    data = {"train": recordings(8), "val": recordings(6, 1)}
    train(data, small_network(), tmp_path / "whole", **OPTIONS)
    with monkeypatch.context() as patched:
        patched.setattr(loop, "measure", measure)
        with pytest.raises(MemoryError, match=r"^out of memory on cpu: lower --batch-size"):
            train(data, small_network(), tmp_path / "run", **OPTIONS)
    assert stored(tmp_path / "run")["progress"]["step"] == 2
    train(data, small_network(), tmp_path / "run", **OPTIONS)
    assert metrics(tmp_path / "run") == metrics(tmp_path / "whole")


@pytest.mark.parametrize("spoilt", ["6.bias", "0.weight", "1.running_var"])
def test_a_non_finite_update_leaves_the_last_good_checkpoint(tmp_path, monkeypatch, spoilt):
    before_update(monkeypatch, 3, lambda learner: learner.model.state_dict()[spoilt].fill_(np.nan))
    with pytest.raises(FloatingPointError, match="not finite at update 4"):
        train({"train": recordings(8)}, small_network(), tmp_path, **OPTIONS)
    assert all(values.isfinite().all() for values in stored(tmp_path)["weights"].values())


def test_a_finished_different_or_busy_run_is_never_overwritten(tmp_path):
    data, run = {"train": recordings(12)}, tmp_path / "run"

    def again(**changes):
        options = {"data": data, "model": small_network(seed=5), "out": run, "lr": 0.01} | OPTIONS
        return train(**{k: v for k, v in (options | changes).items() if v is not None})

    last, before = again(), tree(run)
    assert again() == again(lr=None, recipe=Recipe(lr=0.01)) == again(warmup=0.1) == last
    edited = recordings(12)
    edited[7][0][0, 0, 0, 0] += 1
    for change, name in (
        ({"epochs": 3}, "epochs"),
        ({"lr": None}, "lr"),
        ({"accumulate": 2}, "batch size × accumulate"),
        ({"seed": 1}, "seed"),
        ({"loss": "tet"}, "loss"),
        ({"holdout": 0.5}, "holdout"),
        ({"model": small_network(beta=0.9)}, "model"),
        ({"model": small_network(dropout=0.1)}, "model"),
        ({"data": {"train": edited}}, "training_data whose"),
        ({"data": data | {"val": edited}}, "validation_data"),
    ):
        with pytest.raises(ValueError, match=f"a different run, with {name}"):
            again(**change)
    with run_folder.claim(run), pytest.raises(OSError, match=r"run.\.lock"):
        again()
    assert tree(run) == before
    with pytest.raises(ValueError, match="another run's metrics"):
        again(out=write_files(tmp_path / "other", {"metrics.jsonl": "mine"}))


def test_a_run_keeps_its_recipe_when_the_defaults_change(tmp_path, monkeypatch):
    def run(name):
        return train({"train": recordings(12)}, small_network(), tmp_path / name, **QUIET, epochs=3)

    run("whole")
    before_update(monkeypatch, 1, lambda _: signal.raise_signal(signal.SIGTERM))
    with pytest.raises(SystemExit):
        run("broken")
    later = Recipe(epochs=3, lr=0.5, batch_size=3, optimizer="sgd")
    monkeypatch.setattr(plan, "suited_recipe", lambda *_: later)
    run("broken")
    assert_same_weights(tmp_path / "whole", tmp_path / "broken")


def test_any_changed_picture_transform_or_starting_weight_is_another_run(tmp_path):
    folder = write_pictures(tmp_path / "data", [f"{n % 2}/{n:03}.png" for n in range(130)])
    options, start = QUIET | {"epochs": 1}, tmp_path / "start.pt"
    torch.save(small_network().state_dict(), start)

    def own(**transforms):
        return {"train": ODGDataset(PictureFolder(folder), ODG(16), **transforms)}

    def refused(name, *arguments, **more):
        with pytest.raises(ValueError, match=f"a different run, with {name}"):
            train(*arguments, **options, **more)

    train(folder, small_network(), tmp_path / "a", init=start, **SIZE, **options)
    moved = shutil.copytree(folder, tmp_path / "moved")
    train(moved, small_network(), tmp_path / "a", init=start, **SIZE, **options)
    torch.save(small_network(seed=1).state_dict(), start)
    refused("starting_weights", folder, small_network(), tmp_path / "a", init=start, **SIZE)
    start.unlink()  # which a run that has begun no longer needs
    train(folder, small_network(), tmp_path / "a", init=start, **SIZE, **options)

    train(own(), small_network(), tmp_path / "b", **options)
    refused(
        "training_data whose", own(image_transform=ImageOps.invert), small_network(), tmp_path / "b"
    )
    write_pictures(folder, ["0/002.png"])  # among none of the samples that are looked at
    refused("training_data whose", own(), small_network(), tmp_path / "b")
    refused("training_data whose", folder, small_network(), tmp_path / "a", init=start, **SIZE)

    shift = RandomShift(2, sensor_size=(16, 16, 2), seed=1)  # whose stream no reseeding restarts
    for _ in range(2):
        train(own(transform=shift), small_network(), tmp_path / "c", **options)
