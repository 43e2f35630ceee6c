import nir
import pytest
import snntorch
import torch
from export_networks import events, lively, stepped
from snntorch.import_nir import import_from_nir
from torch import nn

from snn_models import LIAF, LIF, Fire, MultiStep, create_model, export
from snn_models.networks.authors import AuthorsResNet


def leaky(beta=0.8, **options):
    return snntorch.Leaky(beta, **{"threshold": 0.3, "reset_mechanism": "zero"} | options)


class Block(nn.Module):
    """`function(self, steps)` for (B, T, 4, H, W)."""

    def __init__(self, function):
        super().__init__()
        self.function, self.fire = function, Fire(LIF())
        self.branch = MultiStep(nn.Conv2d(4, 4, 3, padding=1), nn.BatchNorm2d(4))
        self.gain = nn.Parameter(torch.rand(4, 1, 1) + 0.5)

    def forward(self, steps):
        return self.function(self, steps)


class OneTimeStep(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv, self.lif = nn.Conv2d(4, 4, 1), leaky(init_hidden=True)

    def forward(self, values):
        return self.lif(self.conv(values)) + values


class SendsMembrane(nn.Module):
    def __init__(self):
        super().__init__()
        self.lif = leaky()

    def forward(self, values):
        return self.lif(values)[1]


class Echo(nn.Module):
    def forward(self, values, last):
        return values + last, values


def in_place(block, steps):
    total = block.branch(steps)
    total += steps
    return block.fire(total)


def through_a_view(block, steps):
    total = block.branch(steps)
    total.flatten(3).mul_(2)
    return total


def around(*layers):
    return MultiStep(nn.Conv2d(2, 4, 3), nn.BatchNorm2d(4), LIF(), *layers)


def check(model, frames, path):
    export(model, path, frames.shape[:2:-1] or None)
    imported = import_from_nir(nir.read(path))
    with torch.no_grad():
        for frame, (expected, _) in zip(frames[0], stepped(model, frames[:1]), strict=True):
            output = imported(frame[None])[0]
            torch.testing.assert_close(output.view_as(expected), expected, atol=1e-5, rtol=1e-4)


@pytest.mark.parametrize("name", ["lif_resnet18", "sew_resnet18", "ms_resnet18"])
def test_a_resnet_runs_in_snntorchs_importer(name, tmp_path):
    frames = events(2, 5, 2, 20, 36)
    check(lively(create_model(name, 5), frames), frames, tmp_path / "net.nir")


def test_the_authors_lif_resnet_runs_in_snntorchs_importer(tmp_path):
    frames = events(2, 5, 2, 20, 36)
    check(lively(AuthorsResNet("lif", 18, 5, 2), frames), frames, tmp_path / "net.nir")


BY_CHANNEL = torch.tensor([0.2, 0.5, 0.9, 1.0]).view(4, 1, 1)
EXPRESSIBLE = {
    "no leak": lambda: [nn.Conv2d(4, 4, 1), nn.BatchNorm2d(4), leaky(1.0, threshold=2.0)],
    "no memory": lambda: [nn.Conv2d(4, 4, 1), leaky(0.0)],
    "no reset delay": lambda: [nn.Conv2d(4, 4, 1), leaky(reset_delay=False)],
    "by channel": lambda: [nn.Conv2d(4, 4, 1), leaky(BY_CHANNEL, threshold=BY_CHANNEL / 2)],
    "by channel on spikes": lambda: [leaky(threshold=BY_CHANNEL * 2.1)],
    "synaptic": lambda: [
        snntorch.Synaptic(0.6, 0.7, 1.9, reset_mechanism="zero", reset_delay=False)
    ],
    "max-pool": lambda: [nn.MaxPool2d(2)],
    "padded max-pool": lambda: [nn.Dropout(), nn.MaxPool2d((3, 2), (2, 1), 1)],
    "average": lambda: [nn.AvgPool2d(3, 2, 1), nn.BatchNorm2d(4, affine=False), LIF()],
    "adaptive": lambda: [nn.AdaptiveAvgPool2d((3, None)), nn.Flatten()],
    "groups": lambda: [nn.Conv2d(4, 6, 3, 2, 2, dilation=2, groups=2, bias=False)],
    "same": lambda: [nn.Sequential(nn.Conv2d(4, 3, 3, padding="same"), leaky())],
    "linear": lambda: [nn.Flatten(), nn.Linear(192, 9), nn.BatchNorm1d(9), LIF(), nn.Linear(9, 3)],
    "sum": lambda: [Block(lambda b, x: b.fire(b.branch(x)) + x + x)],
    "constants": lambda: [Block(lambda b, x: b.fire(0.3 + b.gain * b.branch(x) - x / 4) * 2)],
    "comparison": lambda: [Block(lambda b, x: (b.branch(x) > -b.gain).float())],
    "signs": lambda: [Block(lambda b, x: -(1 - b.branch(x)))],
    "in place": lambda: [Block(in_place)],
    "mean": lambda: [Block(lambda b, x: x.mean((-1, -2))), nn.Linear(4, 3)],
    "one time step": lambda: [OneTimeStep()],
}  # fmt: skip


@pytest.mark.parametrize("name", EXPRESSIBLE)
def test_layers_run_in_snntorchs_importer(name, tmp_path):
    frames = events(2, 12, 2, 8, 10)
    check(lively(around(*EXPRESSIBLE[name]()), frames), frames, tmp_path / "net.nir")


@pytest.mark.parametrize(
    ("first", "shape"),
    [(lambda: [nn.Linear(6, 8)], (6,)), (lambda: [nn.Conv1d(3, 8, 3, 2)], (3, 9))],
)
def test_inputs_of_other_ranks(first, shape, tmp_path):
    frames = events(2, 8, *shape)
    check(lively(MultiStep(*first(), nn.BatchNorm1d(8), LIF()), frames), frames, tmp_path / "a.nir")


REFUSED = {
    r"3 \(Leaky\).*reset_mechanism='zero'": lambda: [snntorch.Leaky(0.9)],
    r"3 \(LIF\).*reset_mechanism='zero'": lambda: [LIF(reset_mechanism="none")],
    r"3 \(LIAF\).*analog": lambda: [LIAF()],
    r"3 \(Alpha\)": lambda: [snntorch.Alpha(0.9, 0.8)],
    "reset_delay=False": lambda: [snntorch.Synaptic(0.9, 0.8, reset_mechanism="zero")],
    "graded": lambda: [leaky(graded_spikes_factor=2.0)],
    "below zero": lambda: [leaky(threshold=-0.1)],
    "spike_grad": lambda: [leaky(spike_grad=lambda excess: (excess >= 0).float())],
    r"4 \(MaxPool2d\).*spikes": lambda: [nn.Conv2d(4, 4, 1), nn.MaxPool2d(2), leaky()],
    "maximum only": lambda: [Block(lambda b, x: b.fire(x) + x), nn.MaxPool2d(2)],
    "ceil_mode": lambda: [nn.MaxPool2d(4, ceil_mode=True)],
    "whole window": lambda: [nn.AvgPool2d(3, 1, 1, count_include_pad=False)],
    "differ in size": lambda: [nn.AdaptiveAvgPool2d(4)],
    r"3 \(ReLU\).*relu": lambda: [nn.ReLU(inplace=True)],
    "running statistics": lambda: [nn.BatchNorm2d(4, track_running_stats=False)],
    r"3 \(Conv2d\).*pad": lambda: [nn.Conv2d(4, 4, 3, padding=1, padding_mode="reflect")],
    "square": lambda: [nn.Conv2d(4, 4, (1, 3))],
    "cannot take values": lambda: [nn.Linear(8, 3)],
    "reorder": lambda: [Block(lambda b, x: b.fire(x.transpose(3, 4)))],
    "only by constants": lambda: [Block(lambda b, x: b.branch(x) * x)],
    "for each channel": lambda: [Block(lambda b, x: x * torch.arange(8))],
    "height and width": lambda: [Block(lambda b, x: x.mean(2))],
    "no node for cat": lambda: [Block(lambda b, x: torch.cat([x, x], 2))],
    "no node for to": lambda: [Block(lambda b, x: b.branch(x).to(torch.int32).float())],
    r"3 \(Block\).*no node for max": lambda: [Block(lambda b, x: x + x.max().item() * 0)],
    "changed in place": lambda: [Block(through_a_view)],
    "writes into": lambda: [Block(lambda b, x: torch.zeros_like(x).add_(x))],
    "torch.bool": lambda: [Block(lambda b, x: ((x > 0) + (b.branch(x) > 0)).float())],
    "mixes time steps": lambda: [Block(lambda b, x: x + x[:, :1])],
    r"3 \(Echo\).*state": lambda: [Echo()],
    "uses a state": lambda: [SendsMembrane()],
}


@pytest.mark.parametrize("message", REFUSED)
def test_what_nir_cannot_express_is_named(message, tmp_path):
    with pytest.raises(ValueError, match=message):
        export(around(*REFUSED[message]()), tmp_path / "net.nir", (10, 8))
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("name", "message"),
    [("liaf_resnet18", r"act1.neuron \(LIAF\)"), ("resnet18_2d", "spikes, not a ResNet2D")],
)
def test_analog_resnets_are_refused(name, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        export(create_model(name, 2), tmp_path / "net.nir", 8)
