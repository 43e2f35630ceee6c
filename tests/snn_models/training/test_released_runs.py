"""Checkpoints that commit dbadb40 wrote must open, and go on, for ever."""

import bz2
import json
from pathlib import Path

import numpy as np
import pytest
import torch
from training_fixtures import stored

from snn_models import load_checkpoint
from snn_models.commands import main

RELEASED = Path(__file__).parents[2] / "data" / "released" / "runs"
EXPECTED = json.loads((RELEASED / "expected.json").read_text())


def unpacked(name, folder):
    content = bz2.decompress((RELEASED / f"{name}.pt.bz2").read_bytes())
    (folder / "checkpoint.pt").write_bytes(content)
    return folder


@pytest.mark.parametrize("name", EXPECTED)
def test_a_checkpoint_gives_the_same_logits(name, tmp_path):
    model = load_checkpoint(unpacked(name, tmp_path))
    shape = (1, 16, 16) if "2d" in name else (8, 2, 16, 16)
    assert (model.classes, model.input_shape, model.odg["size"]) == (["a", "b"], shape, [16, 16])
    assert model.reconstruction == ("least-squares" if "2d" in name else None)
    frames = (torch.arange(2 * np.prod(shape)) ** 2 % 13 < 4).reshape(2, *shape).byte()
    logits = torch.stack([model.train(mode)(frames) for mode in (False, True)])
    torch.testing.assert_close(logits, torch.tensor(EXPECTED[name]["logits"]), rtol=0, atol=1e-5)


def test_a_run_goes_on_by_the_same_command_with_its_own_recipe(tmp_path, capsys):
    command = [
        "train",
        str(RELEASED / "pictures"),
        "--out",
        str(unpacked("liaf_resnet18", tmp_path)),
    ]
    command += ["--model=liaf_resnet18", "--size=16", "--epochs=2", "--batch-size=4"]
    command += ["--device=cpu", "--precision=float32"]
    assert main([*command, "--augment=zoom"]) == 1
    assert "a different run, with augment ('flip',)" in capsys.readouterr().err
    assert main(command) == 0
    checkpoint = stored(tmp_path)
    assert checkpoint["settings"]["augment"] == ("flip",)  # no longer the default for such classes
    for split in ("train", "val"):
        found = checkpoint["progress"]["history"][1][split]
        assert found == pytest.approx(EXPECTED["liaf_resnet18"][split], abs=2e-5)
