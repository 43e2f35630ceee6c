"""Runs of our own networks on pictures."""

import json
import shutil
import subprocess
import sys

import numpy as np
import onnxruntime
import pytest
import torch
from data_fixtures import QUIETLY, flip_bit, write_files, write_pictures
from PIL import Image
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from training_fixtures import (
    QUIET,
    assert_same_weights,
    metrics,
    small_network,
    stored,
    write_stripes,
)

from snn_models import create_model, evaluate, export, load_checkpoint, train
from snn_models.commands import main
from tonic_esimagenet import ODG, ESImageNet, LeastSquares, PictureFolder, convert

SETTINGS = QUIET | {"odg": {"size": 16}, "epochs": 2, "batch_size": 6}


@pytest.fixture(scope="module")
def pictures(tmp_path_factory):
    return write_stripes(tmp_path_factory.mktemp("stripes"))


@pytest.fixture(scope="module")
def run(pictures, tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    train(pictures, "lif_resnet18", folder, **SETTINGS)
    return folder


def test_a_run_reports_its_metrics_and_evaluates_alike(run, pictures, capsys):
    last = metrics(run)[-1]
    assert (last["epoch"], last["train"]["samples"], last["val"]["samples"]) == (2, 24, 7)
    assert len(last["firing_rates"]) == 17
    assert 0 < last["firing_rates"]["act1"] < 1
    board = EventAccumulator(str(run / "tensorboard")).Reload()
    assert board.Scalars("val/loss")[-1].value == pytest.approx(last["val"]["loss"])
    assert {"train/top1", "val/top5", "firing_rates/act1"} <= set(board.Tags()["scalars"])
    assert main(["evaluate", str(run), str(pictures), "--json", "--device=cpu"]) == 0
    result = json.loads(capsys.readouterr().out)
    assert {key: result[key] for key in last["val"]} == pytest.approx(last["val"])
    assert result["firing_rates"] == pytest.approx(last["firing_rates"])


@pytest.mark.parametrize(
    ("model", "options"),
    [
        ("liaf_resnet18", {}),
        ("resnet18_2d", {"reconstruction": "least-squares"}),
        ("resnet18_3d", {}),
        ("sew_resnet18", {}),
        ("ms_resnet18", {"optimizer": "sgd", "lr": 0.02, "schedule": "cosine"}),
    ],
)
def test_each_kind_of_network_learns(pictures, tmp_path, model, options):
    train(pictures, model, tmp_path, **SETTINGS | {"epochs": 4, "batch_size": 6}, **options)
    history = metrics(tmp_path)
    assert history[-1]["train"]["loss"] < history[0]["train"]["loss"]
    assert history[-1]["train"]["top1"] > 0.75
    assert evaluate(tmp_path, pictures, batch_size=6, **QUIET)["loss"] == history[-1]["val"]["loss"]


def test_a_2d_network_takes_what_least_squares_gives(pictures, tmp_path):
    train(pictures, "resnet18_2d", tmp_path, **SETTINGS, reconstruction="least-squares")
    model, result = load_checkpoint(tmp_path), evaluate(tmp_path, pictures, **QUIET)
    odg = ODG(16, output="frames")
    greys = np.stack([LeastSquares()(odg(p)) for p, _ in PictureFolder(pictures, train=False)])
    export(tmp_path, tmp_path / "net.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "net.onnx")
    exported = torch.from_numpy(session.run(None, {"input": greys.astype(np.float32)})[0])
    built, greys = create_model("resnet18_2d", 2, pretrained=tmp_path).eval(), torch.tensor(greys)
    assert evaluate(built, pictures, odg={"size": 16}, **QUIET)["loss"] == result["loss"]
    for logits in (model(greys), model(greys - 128.0), built(greys), exported):
        loss = torch.nn.functional.cross_entropy(logits, torch.tensor(result["labels"]))
        assert loss.item() == pytest.approx(result["loss"], rel=1e-4, abs=1e-6)


def test_training_samples_alone_are_shorter_and_smaller(pictures, tmp_path):
    convert(pictures, tmp_path / "events", ODG(16), **QUIETLY)
    for data in (pictures, tmp_path / "events"):
        network, seen = small_network(), set()
        network.register_forward_pre_hook(lambda m, x, s=seen: s.add((m.training, x[0].shape[1:])))
        train(
            data,
            network,
            tmp_path / f"run of {data.name}",
            **SETTINGS,
            train_steps=3,
            train_size=12,
        )
        assert seen == {(True, (3, 2, 12, 12)), (False, (8, 2, 16, 16))}


@pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")
def test_packed_data_and_workers_give_the_same_run_as_pictures(pictures, tmp_path):
    convert(pictures, tmp_path / "packed", ODG(16), packed=True, **QUIETLY)
    data = {split: ESImageNet(tmp_path / "packed", split == "train") for split in ("train", "val")}
    options = SETTINGS | {"augment": ("flip", "shift", "shuffle", "crop")}
    train(pictures, small_network(), tmp_path / "a", **options)
    train(data, small_network(), tmp_path / "b", **options | {"odg": None}, workers=1)
    assert_same_weights(tmp_path / "a", tmp_path / "b")


def test_mirror_images_are_learnt_by_default(tmp_path):
    for number in range(24):
        ramp = np.tile(np.arange(16) // 4 * (60 + number), (16, 1)).astype(np.uint8)
        file = tmp_path / "data" / ("left", "right")[number % 2] / f"{number}.png"
        file.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(ramp[:, ::-1] if number % 2 else ramp).save(file)
    options = QUIET | {"odg": {"size": 16}, "epochs": 8, "batch_size": 6, "lr": 0.02}
    last = train(tmp_path / "data", Flat(8 * 2 * 16 * 16, 2), tmp_path / "run", **options)
    assert last["train"]["top1"] > 0.9
    assert stored(tmp_path / "run")["settings"]["augment"] == ("zoom",)


class Flat(torch.nn.Linear):
    def forward(self, frames):
        return super().forward(frames.flatten(1))


def test_a_run_first_says_what_it_learns_from_and_may_lie_among_its_classes(tmp_path, capsys):
    write_pictures(tmp_path, ["cat/1.png", "cat/2.png", "cat/3.png", "dog/1.png"])
    write_files(tmp_path, {"dog/2.heic": "a photograph"})
    Image.new("L", (16, 16)).save(tmp_path / "dog" / "flat.png")
    options = SETTINGS | {"progress": True}
    last = train(tmp_path, small_network(), tmp_path / "run", **options)
    classes, samples, skipped, empty, _, recipe, *_ = capsys.readouterr().out.splitlines()
    assert classes == "2 classes: cat (3), dog (2)"
    assert samples.startswith("samples: 5 to train on, none to validate on")
    assert skipped.startswith("skipped 1, such as dog/2.heic")
    assert empty.startswith("without events: 1 of 5")
    assert "epochs 2, batch_size 5" in recipe
    assert "augment zoom," in recipe
    assert "firing_rates" not in last  # which only a whole validation split gives
    assert train(tmp_path, small_network(), tmp_path / "run", **options) == last


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ("cat/1.png cat/2.png", "the one class 'cat'"),
        ("cat/1.png dog/1.png fox/", "no training sample of the class 'fox'"),
        ("train/cat/1.png train/dog/1.png val/cat/1.png val/dogs/1.png", "validation class 'dogs'"),
        ("cat/1.png dog/1.png fox@", "fox"),
    ],
)
def test_classes_that_cannot_be_learnt_are_refused(files, cause, tmp_path):
    data = write_pictures(tmp_path / "data", [name for name in files.split() if "." in name])
    if files.endswith("/"):
        (data / "fox").mkdir()
    if files.endswith("@"):
        (data / "fox").symlink_to(tmp_path / "unmounted")
    with pytest.raises((ValueError, OSError), match=cause):
        train(data, "resnet18_2d", tmp_path / "run", **SETTINGS)


def test_pictures_that_mostly_give_no_events_are_refused(tmp_path):
    for number in range(4):
        (folder := tmp_path / "data" / str(number % 2)).mkdir(parents=True, exist_ok=True)
        twelve_bits = np.random.default_rng(number).integers(0, 4096, (16, 16), np.uint16)
        Image.fromarray(twelve_bits).save(folder / f"{number}.png")
    with pytest.raises(ValueError, match="no events"):
        train(tmp_path / "data", "resnet18_2d", tmp_path / "run", **SETTINGS)


@pytest.mark.skipif(sys.platform != "linux", reason="needs a limit on the size of files")
def test_a_full_disk_gets_one_line_whichever_file_meets_it(pictures, tmp_path):
    script = """if True:
        import resource, sys
        from snn_models.commands import main
        for limit in (None, 60, 100_000):  # the first run fills numba's cache
            resource.setrlimit(resource.RLIMIT_FSIZE, (limit or -1, -1))
            main([*sys.argv[1:], f"--out={limit}"])
    """
    command = [sys.executable, "-c", script, "train", pictures, "--model=resnet18_2d", "--size=16"]
    done = subprocess.run([*command, "--epochs=1"], capture_output=True, text=True, cwd=tmp_path)
    assert "Traceback" not in done.stderr
    lines = [line for line in done.stderr.splitlines() if line.startswith("snn-models")]
    assert [line.split(": ")[1].split(".")[0] for line in lines] == [
        "60/tensorboard/events",
        "100000/checkpoint",
    ]


def test_damaged_and_newer_checkpoints_are_named(run, tmp_path):
    path = shutil.copy(run / "checkpoint.pt", tmp_path)
    flip_bit(tmp_path / "checkpoint.pt")
    with pytest.raises(ValueError, match=r"checkpoint\.pt: .*checksum"):
        load_checkpoint(path)
    (tmp_path / "checkpoint.pt").write_bytes((run / "checkpoint.pt").read_bytes()[:5000])
    with pytest.raises(ValueError, match=r"checkpoint\.pt: cut off"):
        load_checkpoint(path)
    torch.save({"format": "snn-models checkpoint", "version": 4}, path)
    with pytest.raises(ValueError, match="version 4 needs a newer"):
        load_checkpoint(tmp_path)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("train nowhere --model lif_resnet18 --out {tmp}/r", "nowhere does not exist"),
        ("train {tmp} --model lif_resnet18 --out {tmp}/r", "pictures"),
        ("train {data} --model lif_resnet18 --out {tmp}/r --lr -1", "lr must be above 0"),
        ("train {data} --model lif_resnet18 --out {tmp}/r --device toaster", "device 'toaster'"),
        ("train {data} --model lif_resnet18 --out {tmp}/r --holdout 2", "cannot hold out"),
        ("train {data} --model resnet18_2d --out {tmp}/r --augment shuffle", "would ruin"),
        ("train {data} --model resnet18_3d --out {tmp}/r --pretrained imagenet", "no ImageNet"),
        ("train {data} --model resnet18_3d --out {tmp}/r --train-steps 2", "needs every time"),
        ("train {data} --model lif_resnet18 --out {tmp}/r --train-steps 9", "data's 8 time steps"),
        ("train {data} --model lif_resnet18 --out {tmp}/r --neuron bet=1", "argument 'bet'"),
        ("train {data} --model lif_resnet18 --out {tmp}/r --init {tmp}", "checkpoint.pt: No such"),
        ("train {data} --out {tmp}/r", "--model"),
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


def test_the_opening_shows_which_folder_validates(tmp_path, capsys):
    names = [f"{split}/{name}/1.png" for split in ("Training", "Testing") for name in "ab"]
    data = write_pictures(tmp_path / "data", names)
    train(data, "resnet18_2d", tmp_path / "run", odg={"size": 16}, epochs=1)
    assert "validating on pictures such as Testing/a/1.png" in capsys.readouterr().out
