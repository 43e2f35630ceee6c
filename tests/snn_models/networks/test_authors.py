import os
from pathlib import Path

import pytest
import reference
import torch
from model_fixtures import stand_in

from snn_models import load_authors_checkpoint
from tonic_esimagenet import ODG, EdgeIntegral

DATA = Path(__file__).parents[2] / "data"
NAMES = sorted(path.stem for path in (DATA / "checkpoints").glob("*.json"))


def logits(model):
    frames = ODG(output="frames")(reference.read_rgb(DATA / "synthetic" / "landscape.png"))
    sample = EdgeIntegral()(frames) if model.conv1.in_channels == 1 else frames
    with torch.no_grad():
        return model(torch.from_numpy(sample)[None])[0, :20]


@pytest.mark.parametrize("name", NAMES)
def test_published_checkpoints_give_the_authors_logits(name, tmp_path):
    weights, expected = stand_in(name)
    torch.save(weights, tmp_path / f"{name}.pkl")
    actual = logits(load_authors_checkpoint(tmp_path / f"{name}.pkl"))
    torch.testing.assert_close(actual, expected, rtol=0, atol=1e-6)


def test_an_unknown_name_needs_the_neuron(tmp_path):
    weights, expected = stand_in("LIAFResNet34_Acc51", torch.float32)
    path = tmp_path / "LIAF_mine.pkl"
    torch.save({"state": {f"module.{key}": value for key, value in weights.items()}}, path)
    with pytest.raises(ValueError, match=r"LIAF_mine\.pkl.*neuron="):
        load_authors_checkpoint(path)
    actual = logits(load_authors_checkpoint(path, neuron="liaf"))
    torch.testing.assert_close(actual, expected, rtol=0, atol=0.02)


def test_a_missing_key_is_named(tmp_path):
    weights, _ = stand_in("LIFResNet18_Acc43", torch.float32)
    del weights["layer2.0.decay"]
    torch.save(weights, tmp_path / "LIFResNet18_Acc43.pkl")
    with pytest.raises(ValueError, match=r"Acc43\.pkl.*layer2\.0.*is missing"):
        load_authors_checkpoint(tmp_path / "LIFResNet18_Acc43.pkl")


def test_a_file_never_runs_code(tmp_path):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    torch.save({"state": MakesFolder()}, tmp_path / "odd.pkl")
    with pytest.raises(ValueError, match=r"odd\.pkl: not a file of tensors"):
        load_authors_checkpoint(tmp_path / "odd.pkl", "lif")
    assert not (tmp_path / "made").exists()
