"""Each layer is judged by its real input, in any module."""

import pytest
import snntorch
import torch
from firing_checks import is_fused
from torch import nn

from snn_models import LIAF, LIF, MultiStep, count_cost, create_model
from snn_models.analysis.activity import Activity


def analog_layers(model, *batches):
    cost = count_cost(model, batches or None, size=(32, 32), steps=3)
    weighted = [row for row in cost.layers if "conv" in row.name or row.name.endswith(("fc", ".0"))]
    return [row.name for row in weighted if row.multiplications]


@pytest.mark.parametrize(
    "batches", [(), (torch.arange(2 * 3 * 2 * 32 * 32).view(2, 3, 2, 32, 32) % 3,)]
)
def test_one_neuron_of_another_kind_changes_the_next_layer_alone(batches):
    model = create_model("liaf_resnet18", 3)
    before = analog_layers(model, *batches)
    model.layer1[0].act1.neuron = LIF()
    assert set(before) - set(analog_layers(model, *batches)) == {"layer1.0.conv2"}


@pytest.mark.parametrize("name", ["lif_resnet18", "sew_resnet18", "ms_resnet18"])
def test_leaky_costs_what_lif_does(name):
    ours = create_model(name, 3)
    theirs = create_model(name, 3, neuron=lambda: snntorch.Leaky(0.6, 0.5, reset_mechanism="zero"))
    energies = [count_cost(model, size=(64, 64), steps=2).total.energy for model in (ours, theirs)]
    assert energies[0] == energies[1]


@pytest.mark.parametrize(
    ("values", "additions", "multiplications"),
    [
        ([0, 1, 0, 1], 6, 0),
        ([0, 3, 0, 2], 15, 0),
        ([0, -1, 0, 1], 6, 0),
        ([0, 0.5, 0, 1], 12, 12),
        ([0, -2, 0, 1], 12, 12),
        ([90, 200, 0, 1], 12, 12),
    ],
)
def test_spikes_counts_and_analog_values(values, additions, multiplications):
    batch = torch.tensor([values], dtype=torch.float32)
    total = count_cost(nn.Linear(4, 3), [batch, batch], addition_pj=1, multiplication_pj=4).total
    assert (total.additions, total.multiplications) == (additions, multiplications)
    assert total.energy == pytest.approx((additions + 4 * multiplications) * 1e-12, abs=0)


def test_analog_input_in_a_later_batch_is_noticed():
    batches = [torch.zeros(1, 4), torch.ones(1, 4), torch.full((1, 4), 0.5)]
    assert count_cost(nn.Linear(4, 3), batches).total.multiplications == 12


def test_the_fast_path_counts_what_a_hook_sees():
    layers = [nn.Conv2d(2, 12, 3), LIF(), nn.MaxPool2d(2), nn.Conv2d(12, 5, 3), LIF()]
    network = MultiStep(*layers, nn.Conv2d(5, 4, 1), LIAF(threshold=0.1))
    frames, results = torch.rand(3, 4, 2, 13, 13) < 0.5, []
    for _ in range(2):
        with Activity(network) as activity:
            results.append((is_fused(network(frames)), activity.firing_rates(), activity.cost(3)))
        for layer in network:
            layer.register_forward_hook(lambda *_: None)
    assert [result[0] for result in results] == [True, False]
    assert list(results[0][1]) == ["1", "4", "6"]
    assert all(0 < rate < 1 for rate in results[0][1].values())
    assert results[0][1] == pytest.approx(results[1][1])
    assert results[0][2].total.energy == pytest.approx(results[1][2].total.energy, abs=0)


def test_a_network_that_loops_over_its_first_axis_counts_each_sample_once():
    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.fc, self.lif = nn.Linear(7, 4), snntorch.Leaky(0.5)

        def forward(self, frames):
            return torch.stack([self.lif(self.fc(input=frame))[0] for frame in frames])

    assert count_cost(Net(), [torch.ones(25, 2, 7)]).total.additions == 25 * (28 + 4)


def test_other_weights_are_counted_or_refused():
    maps, rows = torch.full((2, 3, 4, 4), 0.5), torch.ones(2, 5)
    assert count_cost(nn.ConvTranspose2d(3, 5, 2, 2), [maps]).total.multiplications == 48 * 20
    assert count_cost(nn.LSTMCell(5, 3), [rows]).total.multiplications == 4 * 3 * (5 + 3)
    with pytest.raises(ValueError, match="cannot tell what self_attn does"):
        count_cost(nn.TransformerEncoderLayer(5, 1, 4), [rows])
    with pytest.raises(ValueError, match="give its size, or batches"):
        count_cost(nn.Linear(5, 3))
