"""`MultiStep` and `step` against snnTorch's own loop over the same layers."""

import copy
import itertools

import pytest
import snntorch
import torch
from firing_checks import exact_network, is_fused
from snntorch import surrogate
from torch import nn

from snn_models import LIAF, LIF, Fire, MultiStep, create_model


def leaky(beta=0.7, **options):
    return snntorch.Leaky(beta, init_hidden=True, **{"threshold": 0.3} | options)


class Adaptive(nn.Module):
    """A threshold that rises with each spike. It hands both states back."""

    def forward(self, current, mem=None, rise=None):
        mem, rise = (torch.zeros_like(current) if s is None else s for s in (mem, rise))
        mem = 0.8 * mem + current
        spikes = surrogate.atan()(mem - 0.3 - rise)
        return spikes, mem * (1 - spikes.detach()), 0.9 * rise + 0.2 * spikes


class Hidden(nn.Module):
    """The same with its states, and a clock, in attributes."""

    def __init__(self):
        super().__init__()
        self.neuron = Adaptive()
        self.reset_mem()

    def reset_mem(self):
        self.mem, self.rise, self.clock = None, None, 0

    def forward(self, current):
        self.clock += 1
        spikes, self.mem, self.rise = self.neuron(current / self.clock, self.mem, self.rise)
        return spikes


class Residual(nn.Module):
    def __init__(self):
        super().__init__()
        self.inner = nn.Sequential(nn.Linear(5, 5), leaky())

    def forward(self, spikes):
        return spikes + self.inner(spikes)


class DelayLine(nn.Module):
    def reset_mem(self):
        self.waiting = []

    def forward(self, current):
        self.waiting.append(current)
        return self.waiting.pop(0) if len(self.waiting) > 2 else 0 * current


class Viewing(nn.Module):
    def forward(self, maps):
        return maps.view(len(maps), -1)


def dense(neuron):
    return lambda: ([nn.Linear(7, 5), neuron(), nn.Linear(5, 3), leaky(output=True)], (7,))


NETWORKS = {
    "pool after": lambda: (
        [
            nn.Conv2d(2, 12, 5), leaky(), nn.MaxPool2d(2), nn.Conv2d(12, 8, 3), leaky(),
            nn.AvgPool2d(2), nn.Flatten(), nn.Dropout(), nn.Linear(8, 3), leaky(output=True),
        ],
        (2, 13, 12),
    ),
    "pool before": lambda: (
        [nn.Conv2d(1, 12, 3), nn.MaxPool2d(2), leaky(spike_grad=surrogate.fast_sigmoid())],
        (1, 9, 8),
    ),
    "nested": lambda: (
        [
            nn.Sequential(nn.Conv2d(2, 6, 3, padding="same"), nn.BatchNorm2d(6)),
            nn.Sequential(leaky(torch.rand(6, 1, 1), learn_beta=True), nn.MaxPool2d(3, 2, 1)),
            nn.Conv2d(6, 6, 3, groups=2), nn.GroupNorm(2, 6), leaky(), nn.MaxPool2d((2, 1)),
        ],
        (2, 8, 7),
    ),
    "1d": lambda: ([nn.Conv1d(2, 5, 3), nn.BatchNorm1d(5), leaky(), nn.MaxPool1d(2)], (2, 9)),
    "3d": lambda: ([nn.Conv3d(1, 3, 2), nn.BatchNorm3d(3), leaky()], (1, 3, 4, 5)),
    "tokens": lambda: ([nn.Linear(4, 6), leaky(torch.rand(6), learn_beta=True)], (6, 4)),
    "graded": dense(lambda: leaky(graded_spikes_factor=1.5, learn_graded_spikes_factor=True)),
    "own surrogate": dense(lambda: leaky(spike_grad=surrogate.spike_rate_escape())),
    "ours": dense(lambda: LIAF(init_hidden=True)),
    "Synaptic": dense(lambda: snntorch.Synaptic(0.8, 0.7, 0.3, init_hidden=True)),
    "Alpha": dense(lambda: snntorch.Alpha(0.8, 0.7, 0.1, init_hidden=True)),
    "RLeaky": dense(lambda: snntorch.RLeaky(0.7, 1, True, 5, threshold=0.3, init_hidden=True)),
    "Hidden": dense(Hidden),
    "DelayLine": dense(DelayLine),
    "soft spikes": dense(lambda: leaky(spike_grad=torch.sigmoid)),
    "across the batch": dense(lambda: nn.Softmax(0)),
    "in place": lambda: (
        [
            nn.Conv2d(2, 4, 3), leaky(), nn.Conv2d(4, 4, 3, bias=False), nn.ReLU(inplace=True),
            leaky(),
        ],
        (2, 7, 7),
    ),
    "view": lambda: ([nn.Conv2d(2, 4, 3), leaky(), Viewing()], (2, 5, 5)),
    "Residual": dense(Residual),
}  # fmt: skip
for reset, delay in itertools.product(("subtract", "zero", "none"), (True, False)):
    options = {"reset_mechanism": reset, "reset_delay": delay}
    learnt = {"learn_beta": True, "learn_threshold": True}
    NETWORKS[f"{reset} {delay}"] = dense(lambda given=options | learnt: leaky(**given))


def loop(network, frames):
    for module in network.modules():
        getattr(module, "reset_mem", int)()
    outputs = [network(frame) for frame in frames.unbind(1)]
    return torch.stack([out[0] if isinstance(out, tuple) else out for out in outputs], 1)


def streamed(network, frames):
    state, outputs = None, []
    for frame in frames.unbind(1):
        output, state = network.step(frame, state)
        outputs.append(output)
    return torch.stack(outputs, 1)


@pytest.mark.parametrize("name", NETWORKS)
def test_outputs_and_gradients_equal_the_stepped_loops(name):
    layers, shape = NETWORKS[name]()
    ours, theirs = MultiStep(*layers).eval(), nn.Sequential(*layers)
    assert list(ours.state_dict()) == list(theirs.state_dict())
    frames = torch.randn(3, 6, *shape, requires_grad=True)
    expected = loop(theirs, frames)  # which leaves the neurons far from rest
    assert 0 < expected.count_nonzero() < expected.numel()
    grad, leaves = torch.randn_like(expected), [frames, *theirs.parameters()]
    expected_grads = torch.autograd.grad(expected, leaves, grad, materialize_grads=True)
    for actual in (ours(frames), streamed(ours, frames), ours(frames)):
        torch.testing.assert_close(actual, expected)
        grads = torch.autograd.grad(actual, leaves, grad, materialize_grads=True)
        torch.testing.assert_close(grads, expected_grads, rtol=1e-3, atol=1e-4)
    assert is_fused(actual) == (name != "tokens")


@pytest.mark.parametrize(
    "make",
    [Adaptive, lambda: snntorch.Synaptic(0.8, 0.7), lambda: snntorch.RLeaky(0.7, all_to_all=False)],
)
def test_neurons_that_hand_their_states_back(make):
    neuron, frames, states, expected = make(), torch.rand(2, 6, 5), [], []
    actual = [MultiStep(neuron)(frames), streamed(MultiStep(neuron), frames), Fire(neuron)(frames)]
    for frame in frames.unbind(1):
        spikes, *states = neuron(frame, *states)
        states = [spikes, *states] if isinstance(neuron, snntorch.RLeaky) else states
        expected.append(spikes)
    assert all(torch.equal(found, torch.stack(expected, 1)) for found in actual)


def test_a_neuron_that_takes_all_time_steps_gets_them_time_first():
    neuron, frames = snntorch.LeakyParallel(4, 5, beta=0.9, threshold=0.1), torch.rand(2, 6, 4)
    assert torch.equal(MultiStep(neuron)(frames), neuron(frames.transpose(0, 1)).transpose(0, 1))


def test_batch_statistics_span_time_and_the_network_keeps_no_state():
    network = MultiStep(nn.BatchNorm1d(4, momentum=1), leaky(), snntorch.Synaptic(0.8, 0.7))
    frames = torch.randn(3, 5, 4) + torch.arange(5).view(5, 1)
    network(frames).sum().backward()
    torch.testing.assert_close(network[0].running_var, frames.var((0, 1)))
    assert network[2].mem.numel() == 0
    assert torch.equal(copy.deepcopy(network)(frames), network(frames))


def test_time_first_and_frames_of_any_dtype():
    layers, frames = [nn.Conv2d(2, 4, 3), LIF()], torch.rand(2, 5, 2, 6, 6) < 0.5
    expected = MultiStep(*layers)(frames.float())
    time_first = MultiStep(*layers, batch_first=False)
    for dtype in (torch.bool, torch.int16, torch.float64):
        assert torch.equal(
            time_first[:](frames.to(dtype).transpose(0, 1)).transpose(0, 1), expected
        )


def test_input_of_the_wrong_form_is_refused():
    network, picture = MultiStep(nn.Conv2d(2, 4, 3), LIF()), torch.rand(2, 2, 6, 6)
    with pytest.raises(ValueError, match="batch_first=False"):
        network(picture.expand(5, *picture.shape))
    with pytest.raises(ValueError, match=r"layer 0 needs \(B, T, C, H, W\)"):
        network(picture[:1])
    _, state = network.step(picture)
    with pytest.raises(
        ValueError, match=r"state is of another.*\(2, 4, 4, 4\), not \(1, 4, 4, 4\)"
    ):
        network.step(picture[:1], state)
    with pytest.raises(ValueError, match=r"state is of another.*'1\.mem' is missing"):
        MultiStep(*network, LIF()).step(picture, state)


def test_printing_tells_what_is_fused_and_why_not():
    synaptic, own = snntorch.Synaptic(0.8, 0.7), leaky(spike_grad=surrogate.heaviside())
    text = repr(MultiStep(nn.BatchNorm2d(2), leaky(), nn.MaxPool2d(2), synaptic, own))
    assert "0, 1, 2: fused" in text
    assert "3: plain torch: no kernel has the equations of Synaptic" in text
    assert "4: plain torch: no kernel has its spike_grad" in text
    assert repr(create_model("lif_resnet18", spike_grad="atan")).count("fused") == 17
    assert "no kernel takes torch.float64" in repr(Fire(LIF()).double())


class OwnBlock(nn.Module):
    def __init__(self, inputs, outputs, stride, neuron):
        super().__init__()
        self.conv = MultiStep(nn.Conv2d(inputs, outputs, 1, stride))
        self.norm, self.fire = nn.BatchNorm2d(outputs), Fire(neuron())

    def forward(self, steps):
        current = self.conv(steps)
        return self.fire(current, self.norm, shortcut=current)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("lif_resnet18", {}),
        ("sew_resnet18", {"batch_first": False}),
        ("ms_resnet18", {}),
        ("lif_resnet18", {"block": OwnBlock}),
        ("sew_resnet18", {"neuron": lambda **given: snntorch.Synaptic(0.5, **given)}),
    ],
)
def test_a_resnet_streams(name, options):
    model, frames = exact_network(name, **options), torch.rand(2, 3, 2, 20, 24) < 0.3
    actual = streamed(model, frames)
    expected = model.forward_steps(frames if model.batch_first else frames.transpose(0, 1))
    torch.testing.assert_close(actual, expected.transpose(0, 1))
    assert not torch.equal(actual[:, 2], model.step(frames[:, 2])[0])
    assert is_fused(actual) == ("neuron" not in options)


def test_a_setting_with_a_default_is_no_state():
    class Timed(nn.Module):
        def forward(self, current, mem, dt=1.0):
            mem = mem + dt * current
            return (mem > 1).float(), mem * (mem <= 1)

    class Unclear(nn.Module):
        def forward(self, current, last=None, mem=None):
            return current, current

    assert MultiStep(Timed())(torch.full((1, 4, 1), 0.6)).flatten().tolist() == [0, 1, 0, 1]
    with pytest.raises(TypeError, match="takes the states last, mem"):
        MultiStep(Unclear())(torch.ones(1, 4, 1))


@pytest.mark.parametrize("norm", [nn.InstanceNorm2d(3), nn.GroupNorm(1, 3), nn.BatchNorm2d(3)])
@pytest.mark.parametrize("steps", [1, 2])
def test_norms_have_true_gradients_for_one_sample(norm, steps):
    class Own(nn.Sequential):
        pass

    for middle in (norm, Own(norm)):
        network = MultiStep(nn.Conv2d(2, 3, 1), middle, nn.Conv2d(3, 2, 1)).double()
        assert torch.autograd.gradcheck(
            network, torch.randn(1, steps, 2, 3, 4).double().requires_grad_()
        )


def test_a_hook_on_a_group_changes_nothing():
    group, seen = nn.Sequential(nn.Conv2d(2, 3, 1), nn.BatchNorm2d(3), leaky()), []
    network, frames = (
        MultiStep(group),
        torch.randn(2, 4, 2, 3, 3) + torch.arange(4).view(4, 1, 1, 1),
    )
    expected = network(frames)
    group.register_forward_hook(lambda _module, _inputs, spikes: seen.append(spikes.shape))
    assert torch.equal(network(frames), expected)
    assert seen == [(8, 3, 3, 3)]


def test_a_time_first_network_nests_and_joins():
    class Own(nn.Module):
        def __init__(self):
            super().__init__()
            self.inner = MultiStep(leaky(1.0, threshold=1), batch_first=False)

        def forward(self, steps):
            return self.inner(steps)

    network = MultiStep(Own(), batch_first=False)
    for joined in (network, network + nn.Sequential(), nn.Sequential() + network, network * 1):
        assert joined(torch.full((4, 1, 1), 0.4)).flatten().tolist() == [0, 0, 1, 0]


def test_what_would_not_equal_the_loop_is_refused():
    neuron, frames = leaky(), torch.rand(2, 3, 4)
    with pytest.raises(ValueError, match="one neuron"):
        MultiStep(neuron, nn.Linear(4, 4), neuron)(frames)
    with pytest.raises(TypeError, match="whole sequence"):
        MultiStep(nn.GRU(4, 4))(frames)
    with pytest.raises(TypeError, match="a bare LIF"):
        create_model("lif_resnet18", block=lambda _i, _o, _s, neuron: nn.Sequential(neuron()))
