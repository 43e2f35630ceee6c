import copy
import json
import subprocess
import sys

import nir
import onnx
import pytest
import snntorch
import torch
from data_fixtures import write_pictures
from export_networks import events
from safetensors import safe_open
from torch import nn

from snn_models import LIF, MultiStep, export, load_checkpoint, train
from snn_models.commands import main
from snn_models.networks.authors import AuthorsResNet


def small():
    leaky = snntorch.Leaky(0.9, reset_mechanism="zero", init_hidden=True)
    layers = nn.Conv2d(2, 4, 3), nn.BatchNorm2d(4), leaky, nn.Dropout(), nn.AdaptiveAvgPool2d(1)
    return MultiStep(*layers, nn.Flatten(), nn.Linear(4, 2))


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    folder = tmp_path_factory.mktemp("photos")
    write_pictures(folder, [f"{name}/{n}.png" for name in ("cat", "é, dog") for n in range(2)])
    return folder


def test_the_command_exports_a_run(photos, tmp_path, capsys):
    run, file = str(tmp_path / "run"), tmp_path / "net.SafeTensors"
    options = ["--model=lif_resnet18", "--size=12x8", "--epochs=1", "--workers=0"]
    assert main(["train", str(photos), *options, "--out", run]) == 0
    assert main(["export", run, str(file)]) == 0
    assert f"wrote {file}" in capsys.readouterr().out
    assert main(["compare", str(file)]) == 1
    assert "an exported network, without scores" in capsys.readouterr().err
    trained, opened = load_checkpoint(run), load_checkpoint(file)
    assert opened.trained_on == trained.trained_on
    assert opened.classes == ["cat", "é, dog"]
    torch.testing.assert_close(opened.state_dict(), trained.state_dict(), atol=0, rtol=0)
    with safe_open(file, "pt") as stored:
        assert set(stored.keys()) == set(trained.state_dict())
        assert json.loads(stored.metadata()["snn-models"])["version"] == 1


def test_graphs_know_their_classes_and_their_input(photos, tmp_path):
    model = small()
    train(photos, model, tmp_path / "run", odg={"size": (12, 8)}, epochs=1, workers=0)
    proto, graph = onnx.load(export(model, tmp_path / "a.onnx")), export(model, tmp_path / "a.nir")
    sides = proto.graph.input[0].type.tensor_type.shape.dim
    assert [side.dim_param or side.dim_value for side in sides] == ["batch", 2, 8, 12]
    assert nir.read(graph).input_type["000_input"].tolist() == [2, 8, 12]
    for metadata in ({p.key: p.value for p in proto.metadata_props}, nir.read(graph).metadata):
        assert json.loads(metadata["classes"]) == ["cat", "é, dog"]
        assert metadata["odg"] == json.dumps(model.odg)
    assert nir.read(export(model, graph, (5, 6))).input_type["000_input"].tolist() == [2, 6, 5]
    model[-1] = nn.Linear(4, 3)
    assert nir.read(export(model, graph)).metadata["classes"] == "null"


def test_a_network_of_ones_own_loads_into_its_like(tmp_path):
    model = small().double()
    opened = load_checkpoint(export(model, tmp_path / "a.safetensors"), small().double())
    torch.testing.assert_close(opened.state_dict(), model.state_dict(), atol=0, rtol=0)


@pytest.mark.parametrize("suffix", ["safetensors", "onnx", "nir"])
def test_the_network_stays_as_it_was(suffix, tmp_path):
    model = small().double()
    model[3].eval()
    nn.Sequential(*model[:3])(
        events(3, 2, 6, 6).double()
    )  # which leaves a membrane with a gradient
    weights, membrane = copy.deepcopy(model.state_dict()), model[2].mem
    modes, random = [part.training for part in model.modules()], torch.get_rng_state()
    with torch.inference_mode(), torch.autocast("cpu"):
        export(model, tmp_path / f"net.{suffix}", 6)
    torch.testing.assert_close(model.state_dict(), weights, atol=0, rtol=0)
    assert model[2].mem is membrane
    assert [part.training for part in model.modules()] == modes
    assert not any(part._forward_hooks for part in model.modules())
    assert torch.equal(torch.get_rng_state(), random)


@pytest.mark.parametrize(
    ("make", "name", "size", "message"),
    [
        (small, "net.pt", 8, "not '.pt'"),
        (small, "net", 8, "without a suffix"),
        (small, "net.nir", None, "give size="),
        (small, "net.nir", (8, 0), "whole numbers"),
        (small, "net.onnx", 2, r"fails on an input of shape \(2, 2, 2\)"),
        (lambda: nn.Sequential(LIF(init_hidden=True)), "net.onnx", 8, "MultiStep"),
        (lambda: AuthorsResNet("lif", 18, 2, 2), "net.safetensors", None, "keep its file"),
    ],
)
def test_a_refusal_leaves_the_old_file(make, name, size, message, tmp_path):
    (tmp_path / name).write_text("old")
    with pytest.raises(ValueError, match=message):
        export(make(), tmp_path / name, size)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize(("extra", "library"), [("nir", "nir"), ("onnx", "onnxscript")])
def test_a_missing_extra_is_one_line(extra, library, tmp_path, monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, library, None)
    assert main(["export", "run", str(tmp_path / f"net.{extra}")]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert line.endswith(f'pip install "tonic-esimagenet[{extra}]"')


def test_the_name_is_the_function_though_the_folder_came_first():
    code = "import snn_models.export; from snn_models import export; assert callable(export)"
    subprocess.run([sys.executable, "-c", code], check=True)
