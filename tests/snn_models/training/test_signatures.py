"""A user's edited network or loss is another run, and one that has merely run is the same."""

import pytest
import torch
from torch import nn
from training_fixtures import QUIET, recordings

from snn_models import train
from snn_models.training.network.signatures import signature

SCRIPT = """
import snntorch, torch
from functools import partial
from snntorch import functional
from torch import nn

num_steps, calls, log = 4, 0, []
PENALTY = 0.01
criterion = nn.CrossEntropyLoss(torch.tensor([1.0, 2.0]))
counts = functional.mse_count_loss(correct_rate=0.8)

def activation(values):
    return values.tanh()

class Net(nn.Module):
    def __init__(self, gain=1.5):
        super().__init__()
        self.scale, self.passes, self.rates, self.last = gain, 0, [], 0.0
        self.fc = nn.Linear(60, 2)
        self.lif = snntorch.Leaky(0.9, spike_grad=snntorch.surrogate.atan(3))

    def forward(self, frames):
        self.passes += 1
        self.rates.append(0.5)
        self.last = activation(self.fc(frames.flatten(2)) * self.scale)
        return torch.stack([self.lif(self.last[:, t])[0] for t in range(num_steps)])

def whole(logits, labels, power, skipped=0):
    global calls
    calls += 1
    log.append(calls)
    size = sum(weight.abs().sum() for weight in net.parameters())
    error = criterion(logits[skipped:].mean(0), labels) + counts(logits, labels)
    return error + PENALTY * size**power

net, loss = Net(), partial(whole, power=2)
"""


def run(old="", new=""):
    names = {"__name__": "__main__"}
    assert old in SCRIPT
    exec(SCRIPT.replace(old, new), names)
    return names["net"], names["loss"]


@pytest.mark.parametrize(
    ("part", "old", "new"),
    [
        (0, "gain=1.5", "gain=2"),
        (0, "= 4, 0", "= 3, 0"),
        (0, ") * self.scale", ") / self.scale"),
        (0, "tanh", "relu"),
        (0, "atan(3)", "atan(4)"),
        (1, "= 0.01", "= 0.02"),
        (1, "1.0, 2.0", "1.0, 3.0"),
        (1, "rate=0.8", "rate=0.7"),
        (1, "skipped=0", "skipped=1"),
        (1, "power=2", "power=1"),
        (1, "+ PENALTY", "- PENALTY"),
    ],
)
def test_an_edit_changes_the_signature(part, old, new):
    assert signature(run()[part]) != signature(run(old, new)[part])


def test_only_the_same_script_gets_the_finished_runs_result(tmp_path):
    def result(net, loss, **changes):
        return train(recordings(6), net, tmp_path, loss=loss, epochs=1, **QUIET, **changes)

    used = run()
    assert result(*used) == result(*used) == result(*run("\nclass", "\n# a note\n\nclass"))
    for name, edit in (("model", ("gain=1.5", "gain=2")), ("loss", ("= 0.01", "= 0.02"))):
        with pytest.raises(ValueError, match=f"a different run, with {name}"):
            result(*run(*edit))
    with pytest.raises(ValueError, match="label_smoothing is for our losses"):
        result(*used, label_smoothing=0.2)


def test_weights_do_not_count():
    first, second = nn.Linear(2, 2), nn.Linear(2, 2)
    assert not torch.equal(first.weight, second.weight)
    assert signature(first) == signature(second) != signature(nn.Linear(2, 3))
