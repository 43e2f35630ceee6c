import json

import pytest
import torch
from torch.utils.flop_counter import FlopCounterMode

from snn_models import count_cost, create_model
from snn_models.commands import main


@pytest.mark.parametrize("name", ["resnet18_2d", "resnet18_3d"])
def test_multiplications_agree_with_torchs_counter(name):
    model = create_model(name)
    total = count_cost(model, size=(48, 40), steps=5).total
    assert model.training
    with FlopCounterMode(display=False) as counter:
        model.eval()(torch.zeros((1, 1, 40, 48) if "2d" in name else (1, 5, 2, 40, 48)))
    by_module = counter.get_flop_counts()
    on_events = sum(by_module["ResNet3D.conv1"].values()) if "3d" in name else 0
    assert total.multiplications == (counter.get_total_flops() - on_events) / 2
    assert total.parameters == sum(p.numel() for p in model.parameters())


def test_spiking_layers_worked_out_by_hand(tmp_path, capsys):
    assert main(["cost", "lif_resnet18", "--json", "--plot", str(tmp_path / "cost.svg")]) == 0
    cost = json.loads(capsys.readouterr().out)
    layers = {row["name"]: (row["additions"], row["multiplications"]) for row in cost["layers"]}
    neurons = 8 * 64 * 55 * 55
    assert layers["layer1.0.conv1"] == (round(0.3 * neurons * 64 * 9), 0)
    assert layers["layer1.0.act1"] == (neurons, neurons)
    assert layers["layer1.0.act2"] == (2 * neurons, neurons)
    assert layers["fc"] == (512_000, 512_000)
    assert cost["energy"] == pytest.approx(
        (cost["additions"] * 1.273 + cost["multiplications"] * 3.483) / 1e12
    )
    assert cost["parameters"] == 11_686_393
    assert "layer4.1.conv2" in (tmp_path / "cost.svg").read_text()


def test_measured_rates_replace_the_worst_case():
    frames = torch.zeros(3, 2, 2, 16, 16)
    frames[0, :, 0] = 1
    layers = {
        layer.name: layer
        for layer in count_cost(create_model("liaf_resnet18"), frames.split(2)).layers
    }
    assert layers["conv1"].input_rate == pytest.approx(1 / 6)
    assert layers["conv1"].additions == pytest.approx(2 * 64 * 8 * 8 * 98 / 6)
    assert layers["layer1.0.conv1"].multiplications == 2 * 64 * 3 * 3 * 64 * 9
