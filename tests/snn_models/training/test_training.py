import json
import shutil
import subprocess
import sys
import time

import numpy as np
import pytest
import torch
from data_fixtures import QUIETLY, flip_bit, tree, write_files, write_pictures
from model_fixtures import stand_in
from PIL import Image
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from snn_models import Recipe, evaluate, load_checkpoint, train
from snn_models.commands import main
from snn_models.networks.resnet import ResNet
from snn_models.training import run_folder
from snn_models.training.augmentation import augmentations
from snn_models.training.learner import Learner
from snn_models.training.recipe import named_recipe
from tonic_esimagenet import ODG, ESImageNet, convert

SETTINGS = {"odg": {"size": 16}, "epochs": 2, "batch_size": 2, "progress": False, "device": "cpu"}
FLAGS = ["--model=lif_resnet18", "--size=16", "--epochs=2", "--batch-size=2", "--device=cpu"]


@pytest.fixture(scope="module")
def pictures(tmp_path_factory):
    """Stripes that stand or lie, which any network can learn to tell apart."""
    root, rng = tmp_path_factory.mktemp("stripes"), np.random.default_rng(0)
    for split, count in (("train", 24), ("val", 7)):
        for number in range(count):
            stripes = np.tile(rng.integers(0, 256, 16, np.uint8), (16, 1))
            name, pixels = ("standing", stripes) if number % 2 else ("lying", stripes.T)
            (root / split / name).mkdir(parents=True, exist_ok=True)
            Image.fromarray(pixels).save(root / split / name / f"{number}.png")
    return root


@pytest.fixture(scope="module")
def run(pictures, tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    train(pictures, "lif_resnet18", folder, **SETTINGS)
    return folder


def metrics(folder):
    lines = map(json.loads, (folder / "metrics.jsonl").read_text().splitlines())
    return [{key: line[key] for key in line if key != "samples_per_second"} for line in lines]


def assert_same_weights(first, second):
    weights = [load_checkpoint(folder).state_dict() for folder in (first, second)]
    torch.testing.assert_close(*weights, rtol=0, atol=0)


def test_a_run_reports_its_metrics_and_evaluates_alike(run, pictures, capsys):
    last = metrics(run)[-1]
    assert (last["epoch"], last["train"]["samples"], last["val"]["samples"]) == (2, 24, 7)
    assert len(last["firing_rates"]) == 17
    assert 0 < last["firing_rates"]["act1"] < 1
    board = EventAccumulator(str(run / "tensorboard")).Reload()
    assert board.Scalars("val/loss")[-1].value == pytest.approx(last["val"]["loss"])
    assert {"train/top1", "val/top5", "firing_rates/act1"} <= set(board.Tags()["scalars"])
    assert main(["evaluate", str(run), str(pictures), "--json", "--device=cpu"]) == 0
    assert json.loads(capsys.readouterr().out).items() >= last["val"].items()
    assert main(["cost", "lif_resnet18", "--run", str(run), "--data", str(pictures), "--json"]) == 0
    rates = {
        row["name"]: row["input_rate"] for row in json.loads(capsys.readouterr().out)["layers"]
    }
    assert rates["layer1.0.conv2"] == pytest.approx(last["firing_rates"]["layer1.0.act1"], abs=0.01)


@pytest.mark.parametrize(
    ("model", "options"),
    [
        ("liaf_resnet18", {}),
        ("resnet18_2d", {"reconstruction": "least-squares"}),
        ("resnet18_3d", {}),
    ],
)
def test_each_kind_of_network_learns(pictures, tmp_path, model, options):
    train(pictures, model, tmp_path, **SETTINGS | {"epochs": 4, "batch_size": 6}, **options)
    history = metrics(tmp_path)
    assert history[-1]["train"]["loss"] < history[0]["train"]["loss"]
    assert history[-1]["train"]["top1"] > 0.75
    assert (
        evaluate(tmp_path, pictures, device="cpu", progress=False)["loss"]
        == history[-1]["val"]["loss"]
    )


def test_train_steps_shortens_training_samples_only(pictures, tmp_path):
    seen = set()

    def note_steps(module, arguments):
        if isinstance(module, ResNet):
            seen.add((module.training, arguments[0].shape[1]))

    with torch.nn.modules.module.register_module_forward_pre_hook(note_steps):
        train(pictures, "liaf_resnet18", tmp_path, **SETTINGS | {"batch_size": 12}, train_steps=3)
    assert seen == {(True, 3), (False, 8)}


@pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")
def test_packed_data_and_workers_give_the_same_run_as_pictures(run, pictures, tmp_path):
    convert(pictures, tmp_path / "packed", ODG(16), packed=True, **QUIETLY)
    data = {split: ESImageNet(tmp_path / "packed", split == "train") for split in ("train", "val")}
    train(data, "lif_resnet18", tmp_path / "run", **SETTINGS | {"odg": None}, workers=1)
    assert_same_weights(run, tmp_path / "run")


def test_a_killed_run_ends_with_the_same_weights(run, pictures, tmp_path):
    command = [sys.executable, "-m", "snn_models", "train", pictures, "--out", tmp_path, *FLAGS]
    with subprocess.Popen(
        [*command, "--checkpoint-seconds=0"], stderr=subprocess.DEVNULL
    ) as process:
        while not (tmp_path / "checkpoint.pt").exists():
            assert process.poll() is None
            time.sleep(0.01)
        process.kill()
    assert 0 < torch.load(tmp_path / "checkpoint.pt", weights_only=True)["progress"]["step"] < 24
    subprocess.run(command, check=True, capture_output=True)
    assert_same_weights(run, tmp_path)
    assert metrics(tmp_path) == metrics(run)


def test_a_finished_different_or_busy_run_is_never_overwritten(run, pictures, tmp_path):
    before = tree(run)
    assert train(pictures, "lif_resnet18", run, **SETTINGS)["epoch"] == 2
    for change, name in (
        ({"epochs": 3}, "epochs"),
        ({"odg": {"size": 16, "threshold": 0.3}}, "odg"),
        ({"seed": 1}, "seed"),
    ):
        with pytest.raises(ValueError, match=f"a different run, with {name}"):
            train(pictures, "lif_resnet18", run, **SETTINGS | change)
    with run_folder.claim(run), pytest.raises(ValueError, match="in use"):
        train(pictures, "lif_resnet18", run, **SETTINGS)
    assert tree(run) == before
    with pytest.raises(ValueError, match="another run's metrics"):
        train(
            pictures, "lif_resnet18", write_files(tmp_path, {"metrics.jsonl": "mine"}), **SETTINGS
        )


@pytest.mark.parametrize("spoilt", ["fc.bias", "layer1.0.conv1.weight"])
def test_a_non_finite_step_leaves_the_last_good_checkpoint(pictures, tmp_path, monkeypatch, spoilt):
    real_step = Learner.step

    def step(learner, batches, lr):
        if (tmp_path / "checkpoint.pt").exists():
            learner.model.get_parameter(spoilt).data.fill_(float("nan"))
        return real_step(learner, batches, lr)

    monkeypatch.setattr(Learner, "step", step)
    with pytest.raises(FloatingPointError, match="not finite"):
        train(pictures, "lif_resnet18", tmp_path, **SETTINGS)
    assert len(metrics(tmp_path)) == 1
    assert all(
        values.isfinite().all() for values in load_checkpoint(tmp_path).state_dict().values()
    )


def test_evaluate_refuses_data_that_does_not_fit(run, pictures, tmp_path):
    convert(pictures, tmp_path / "coarse", ODG(16, 0.3), **QUIETLY)
    with pytest.raises(ValueError, match=r"threshold 0\.3, not threshold 0\.18"):
        evaluate(run, tmp_path / "coarse")
    with pytest.raises(ValueError, match="'cat' is in only one"):
        evaluate(run, write_pictures(tmp_path / "other", ["cat/1.png", "lying/1.png"]))


def test_evaluate_takes_an_authors_file_and_some_imagenet_classes(tmp_path):
    weights, _ = stand_in("ResNet18_2D_gray_acc40", torch.float32)
    weights["fc.bias"][999] = 1000
    torch.save(weights, tmp_path / "ResNet18_2D_gray_acc40.pkl")
    data = write_pictures(
        tmp_path / "data", ["n01440764/1.png", "n15075141/1.png", "n15075141/2.png"]
    )
    result = evaluate(tmp_path / "ResNet18_2D_gray_acc40.pkl", data, progress=False)
    assert (result["samples"], result["top1"]) == (3, 2 / 3)


def test_damaged_and_newer_checkpoints_are_named(run, tmp_path):
    path = shutil.copy(run / "checkpoint.pt", tmp_path)
    flip_bit(tmp_path / "checkpoint.pt")
    with pytest.raises(ValueError, match=r"checkpoint\.pt: .*checksum"):
        load_checkpoint(path)
    (tmp_path / "checkpoint.pt").write_bytes((run / "checkpoint.pt").read_bytes()[:5000])
    with pytest.raises(ValueError, match=r"checkpoint\.pt: cut off"):
        load_checkpoint(path)
    torch.save({"format": "snn-models checkpoint", "version": 3}, path)
    with pytest.raises(ValueError, match="version 3 needs a newer"):
        load_checkpoint(tmp_path)


@pytest.mark.parametrize("name", ["epochs", "batch_size", "accumulate", "train_steps"])
@pytest.mark.parametrize("value", [0, 2.5, "2"])
def test_a_recipe_names_a_count_that_is_wrong(name, value):
    with pytest.raises(ValueError, match=f"{name} must be a whole number"):
        Recipe(**{name: value})


def test_shifts_and_crops_follow_the_shorter_side():
    for size, pixels, kept in (((448, 224), 8, (434, 210)), (16, 1, (15, 15))):
        shift, crop = augmentations(Recipe(augment=("crop", "shift")), ODG(size))
        assert (shift.pixels, crop.size) == (pixels, kept)


def test_learning_rates():
    paper, cnn = (named_recipe("paper", name, False) for name in ("lif_resnet34", "resnet18_3d"))
    assert [paper.learning_rate(step, 10) for step in (0, 149, 150)] == pytest.approx(
        [0.03, 0.03, 0.009]
    )
    assert [cnn.learning_rate(step, 10) for step in (99, 100, 200)] == pytest.approx(
        [0.03, 0.003, 0.0003]
    )
    assert (paper.optimizer, paper.epochs, paper.batch_size, paper.augment) == ("adam", 25, 22, ())
    ours = Recipe(epochs=1, lr=6, warmup=0.4)
    assert [ours.learning_rate(step, 5) for step in range(5)] == pytest.approx([2, 4, 6, 4, 2])


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("train nowhere --model lif_resnet18 --out {tmp}/r", "nowhere does not exist"),
        ("train {tmp} --model lif_resnet18 --out {tmp}/r", "neither an event dataset nor pictures"),
        ("train {data} --model lif_resnet18 --out {tmp}/r --lr -1", "lr must be above 0"),
        ("train {data} --model lif_resnet18 --out {tmp}/r --device toaster", "device 'toaster'"),
        ("train {data} --model lif_resnet18 --out {tmp}/r --holdout 2", "cannot hold out"),
        ("train {data} --model resnet18_2d --out {tmp}/r --augment shuffle", "would ruin"),
        ("train {data} --model resnet18_3d --out {tmp}/r --pretrained imagenet", "no ImageNet"),
        ("train {data} --model resnet18_3d --out {tmp}/r --train-steps 2", "needs every step"),
        ("train {data} --model lif_resnet18 --out {tmp}/r --train-steps 9", "data's 8 time steps"),
        ("evaluate {tmp} {data}", "checkpoint.pt: No such file"),
        ("cost lif_resnet18 --run {tmp}", "go together"),
    ],
)
def test_a_mistake_gets_one_line(arguments, cause, pictures, tmp_path, capsys):
    assert main([word.format(tmp=tmp_path, data=pictures) for word in arguments.split()]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line


def test_numpy_settings_give_a_checkpoint_that_loads(pictures, tmp_path):
    settings = {"lr": np.float64(0.01), "seed": np.int64(1), "holdout": np.float32(0.75)}
    last = train(
        pictures,
        "lif_resnet18",
        tmp_path,
        **SETTINGS,
        **settings,
        neuron={"beta": np.float32(0.25), "learn_beta": False},
    )
    assert (last["train"]["samples"], last["val"]["samples"]) == (6, 18)
    assert load_checkpoint(tmp_path).act1.neuron.beta.item() == pytest.approx(0.25)


@pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")
def test_changed_pictures_are_another_run_and_a_broken_one_is_named(
    run, pictures, tmp_path, capsys
):
    other = shutil.copytree(pictures, tmp_path / "other")
    write_pictures(other, ["train/lying/0.png"])
    with pytest.raises(ValueError, match="a different run, with training_data"):
        train(other, "lif_resnet18", run, **SETTINGS)
    write_files(other, {"val/lying/2.png": "not a picture"})
    assert main(["evaluate", str(run), str(other), "--workers=1"]) == 1
    assert capsys.readouterr().err.endswith(
        "snn-models: val/lying/2.png: not a picture in a known format\n"
    )


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize(
    ("model", "precision"),
    [
        ("lif_resnet18", None),
        ("liaf_resnet18", "float16"),
        ("resnet18_2d", None),
        ("resnet18_3d", None),
    ],
)
def test_training_on_the_gpu(pictures, tmp_path, model, precision):
    settings = SETTINGS | {"device": "cuda", "epochs": 10, "batch_size": 6, "precision": precision}
    assert train(pictures, model, tmp_path, **settings)["train"]["top1"] > 0.75
    assert evaluate(tmp_path, pictures, progress=False)["samples"] == 7
