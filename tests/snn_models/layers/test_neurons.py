"""Our neurons wherever snnTorch's tutorials use `Leaky`, which is run as the control."""

import copy
import gc
import pickle
import weakref

import pytest
import snntorch
import torch
from snntorch import functional, surrogate, utils
from snntorch.functional import probe
from torch import nn

from snn_models import LIAF, LIF, Fire
from snn_models.functional.surrogates import SLOPES, named_surrogate, recognised


def leaky(**options):
    return snntorch.Leaky(0.9, 1.0, surrogate.atan(), **{"reset_mechanism": "zero"} | options)


def lif(**options):
    return LIF(0.9, 1.0, "atan", learn_beta=False, **options)


def network(*neurons):
    torch.manual_seed(0)
    return nn.Sequential(*(part for neuron in neurons for part in (nn.Linear(4, 4), neuron)))


def without_mem(make):
    neuron = make()
    return torch.stack([torch.stack(neuron(torch.full((3,), 0.4))) for _ in range(8)])


def sequential(make):
    net, membranes = network(make(init_hidden=True), make(init_hidden=True, output=True)), []
    for _ in range(2):
        utils.reset(net)
        membranes += [net(torch.ones(2, 4))[1] for _ in range(6)]
        sum(membranes[-6:]).sum().backward()
    return torch.cat([*membranes, net[0].weight.grad])


def truncated(make):
    from snntorch import backprop

    net, data = network(make(init_hidden=True, output=True)), [(torch.ones(2, 4), torch.arange(2))]
    optimizer, loss = torch.optim.SGD(net.parameters(), 0.1), functional.mse_count_loss()
    backprop.TBPTT(net, data * 2, optimizer, loss, num_steps=6, time_var=False, K=3)
    return net[0].weight


def monitored(make):
    net = network(make())
    seen = [probe.AttributeMonitor(name, False, net, snntorch.Leaky) for name in ("mem", "beta")]
    net(torch.ones(2, 4))
    return seen[0].records[0] * seen[1].records[0]


@pytest.mark.filterwarnings("ignore:.*backprop:DeprecationWarning")
@pytest.mark.parametrize("use", [without_mem, sequential, truncated, monitored])
def test_lif_works_where_leaky_does(use):
    torch.testing.assert_close(use(lif), use(leaky))


@pytest.mark.parametrize(("reset", "membrane"), [("zero", 0.5), ("subtract", 1.3), ("none", 2.3)])
def test_the_reset_takes_effect_however_it_is_set(reset, membrane):
    given, changed, loaded = lif(reset_mechanism=reset), lif(), lif()
    changed.reset_mechanism = reset
    loaded.load_state_dict(given.state_dict())
    for neuron in (given, changed, loaded):
        assert neuron(torch.tensor([0.5]), torch.tensor([2.0]))[1].item() == pytest.approx(membrane)
        fired = Fire(neuron)(torch.tensor([2.0, 0.5, -0.1]).view(1, 3, 1)).flatten().tolist()
        assert fired == [1, reset != "zero", reset == "none"]


def test_a_new_beta_takes_effect():
    neuron = LIAF(0.5)
    learnt = neuron.beta_logit
    neuron.beta = 0.25
    assert neuron.beta_logit is learnt
    assert neuron(torch.zeros(2, 3), torch.tensor(0.4))[1].sum().item() == pytest.approx(0.6)
    assert neuron(torch.zeros(1), torch.tensor([0.4]))[0].item() == pytest.approx(0.1)
    assert all(LIF(beta, learn_beta=False).beta == beta for beta in (0, 1))
    assert LIF(1, learn_beta=False).beta_logit.isfinite()


def test_a_neuron_with_a_membrane_is_copied_reset_and_freed():
    net = network(lif(init_hidden=True))
    net(torch.ones(2, 4)).sum().backward()
    twins = [copy.deepcopy(net), pickle.loads(pickle.dumps(net))]
    assert all(torch.equal(twin[1].mem, net[1].mem) for twin in twins)
    utils.reset(twins[0])
    assert not twins[0][1].mem.any()
    listed, remains = (
        len(snntorch.SpikingNeuron.instances),
        [weakref.ref(lif()), weakref.ref(net[1])],
    )
    del net
    gc.collect()
    assert [ref() for ref in remains] == [None, None]
    assert len(snntorch.SpikingNeuron.instances) == listed


@pytest.mark.parametrize("name", ["atan", "sigmoid", "fast_sigmoid", "triangular"])
def test_named_surrogates_are_snntorchs(name):
    excess = torch.linspace(-2, 2, 41, requires_grad=True)
    for text, theirs in (
        (name, getattr(surrogate, name)()),
        (f"{name}:3", getattr(surrogate, name)(3)),
    ):
        assert recognised(theirs) == named_surrogate(text)
        pair = [torch.autograd.grad(f(excess).sum(), excess) for f in (recognised(theirs), theirs)]
        torch.testing.assert_close(*pair)


@pytest.mark.parametrize("name", SLOPES)
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_gradients_are_finite_everywhere(name, dtype):
    current = torch.tensor([-1e30, -100, -5, 0, 0.5, 5, 100, 1e30], dtype=dtype, requires_grad=True)
    Fire(LIF(spike_grad=name)).to(dtype)(current.view(1, 1, 8)).sum().backward()
    assert current.grad.isfinite().all()


@pytest.mark.parametrize("text", ["arctan", "atan:0", "atan:x"])
def test_a_wrong_name_lists_the_right_ones(text):
    with pytest.raises(ValueError, match="rectangle, triangle, atan"):
        LIF(spike_grad=text)
