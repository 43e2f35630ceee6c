"""Holds a back end to the plain definition in float64. Every back end runs these same checks."""

import copy
from typing import NamedTuple

import snntorch
import torch
from hypothesis import strategies as st
from torch import nn

from snn_models import LIAF, LIF, Fire, create_model, plain_torch
from snn_models.analysis.activity import Activity
from snn_models.functional.steps import Pool
from snn_models.functional.surrogates import SLOPES, named_surrogate
from snn_models.layers.fire import dynamics_of
from snn_models.layers.streaming import stream


def assert_near(actual, expected, tolerance):
    """Within a share of the largest expected value."""
    scale = max(float(expected.detach().abs().max()), 1e-2)
    torch.testing.assert_close(actual.double().cpu(), expected, rtol=0, atol=tolerance * scale)


def is_fused(output):
    nodes = [output.grad_fn]
    for node in nodes:
        nodes += [before for before, _ in node.next_functions if before and before not in nodes]
    return any("_Fire" in node.name() for node in nodes)


class Case(NamedTuple):
    seed: int = 0
    kind: str = "lif"  # or "liaf", "leaky" or "relu"
    shape: tuple = (2, 3, 16, 5, 6)
    dtype: torch.dtype = torch.float32
    offset: float = 0  # of the currents' mean
    norm: str | None = "train"  # or "eval"
    shortcut: bool = False
    pool: Pool | None = None
    reset: str = "zero"
    reset_delay: bool = True
    surrogate: str = "rectangle"
    by_channel: bool = False
    streams: bool = False  # from a given membrane, to one that has a gradient


POOLS = [None, None, Pool(3, 2), Pool(3, 2, 1), Pool(2, 2), Pool(2, 2, average=True), Pool(3, 1, 1)]
POOLS += [Pool(3, 3), Pool(3, 2, average=True), Pool(2, 2, 1)]
firing_cases = st.builds(
    lambda precision, **fields: Case(dtype=precision[0], offset=precision[1], **fields),
    st.sampled_from([(torch.float32, 0), (torch.float32, 300), (torch.bfloat16, 0)]),
    seed=st.integers(0, 2**31),
    kind=st.sampled_from(["lif", "leaky", "leaky", "liaf", "relu"]),
    shape=st.tuples(
        st.integers(2, 3),
        st.integers(1, 6),
        st.sampled_from([1, 12, 16, 20, 48]),
        *[st.integers(3, 8)] * 2,
    ),
    norm=st.sampled_from(["train", "eval", None]),
    shortcut=st.booleans(),
    pool=st.sampled_from(POOLS),
    reset=st.sampled_from(["zero", "subtract", "none"]),
    reset_delay=st.booleans(),
    surrogate=st.sampled_from([*SLOPES, "rectangle:2", "triangle:2", "sigmoid:4"]),
    by_channel=st.booleans(),
    streams=st.booleans(),
)


class Unit(nn.Module):
    def __init__(self, case):
        super().__init__()
        self.pool, channels = case.pool, case.shape[2]
        self.norm = nn.BatchNorm2d(channels).train(case.norm == "train") if case.norm else None
        if self.norm:
            self.norm.running_mean += case.offset
            for values in (self.norm.weight, self.norm.bias):
                nn.init.normal_(values, 0.3, 0.7)
        size = (channels, 1, 1) if case.by_channel else ()
        beta, threshold = 0.3 + 0.6 * torch.rand(size), 1.2 * torch.rand(size) - 0.2
        options = {"learn_beta": True, "learn_threshold": True, "reset_mechanism": case.reset}
        spiking = {"spike_grad": named_surrogate(case.surrogate), "reset_delay": case.reset_delay}
        neuron = {
            "lif": lambda: LIF(beta, threshold, **options, **spiking),
            "liaf": lambda: LIAF(beta, threshold, **options),
            "leaky": lambda: snntorch.Leaky(beta + 0.2, threshold, **options, **spiking),
            "relu": nn.ReLU,
        }[case.kind]()
        self.act = Fire(neuron)

    def forward(self, current, shortcut=None, membrane=None):
        """The output and, if a membrane is given, the last one."""
        if membrane is None:
            return [self.act(current, self.norm, shortcut, self.pool)]
        output, state = stream(lambda: self(current, shortcut)[0], {"0.mem": membrane})
        return [output, state["0.mem"]]


@torch.no_grad()
def walk(unit, current, shortcut, membrane):
    """How near each channel comes to a jump in an output or gradient; the share that fires."""
    dynamics = dynamics_of(unit.act.neuron, current.device)
    if unit.norm:
        current = copy.deepcopy(unit.norm)(current.flatten(0, 1)).view(current.shape)
    current = current if shortcut is None else current + shortcut
    membrane = torch.zeros_like(current[:, 0]) if membrane is None else membrane
    half, distances, fired = 0.5 / getattr(dynamics.spike_grad, "sharpness", 1), [], []
    for step in current.unbind(1):
        charged = dynamics._replace(reset_delay=True).step(step, membrane)[1]
        membrane = dynamics.step(step, membrane)[1]
        excess = charged - dynamics.threshold
        distances += [charged, excess, excess.abs() - half, membrane - dynamics.threshold]
        fired.append(excess > 0)
    return torch.stack(distances).abs().amin((0, 1, 3, 4)), torch.stack(fired).double().mean()


def check_firing(case, device="cpu"):
    torch.manual_seed(case.seed)
    case = case if case.norm else case._replace(offset=0)
    unit, one_step = Unit(case), (case.shape[0], *case.shape[2:])
    inputs = [
        (torch.randn(case.shape) + case.offset).to(case.dtype),
        torch.randn(case.shape).to(case.dtype) if case.shortcut else None,
        torch.randn(one_step) if case.streams and case.kind != "relu" else None,
    ]
    if inputs[2] is not None and case.dtype != torch.float32:
        unit.pool = None  # it would come after the rounding, which makes ties
    plain, fused = copy.deepcopy(unit).double(), unit.to(device)

    def leaves(**to):
        return [x if x is None else x.to(**to).clone().requires_grad_() for x in inputs]

    plain_inputs, fused_inputs = leaves(dtype=torch.float64), leaves(device=device)
    # Rounding may rightly tip a membrane that lies on an edge, so such channels are left out.
    rounding = 4e-6 * (1 + case.offset)
    margins, firing_rate = walk(plain, *plain_inputs)
    safe = (margins > rounding).view(-1, 1, 1)
    with Activity(fused) as activity:
        actual = fused(*fused_inputs)
    expected = plain(*plain_inputs)
    assert actual[0].dtype == case.dtype
    assert is_fused(actual[0])
    if case.kind != "relu" and safe.all():
        assert abs(activity.firing_rates()["act"] - firing_rate) < 1e-9
    grads = [(torch.randn(part.shape) * safe).to(part.dtype) for part in actual]
    torch.autograd.backward(expected, [grad.double() for grad in grads])
    torch.autograd.backward(actual, [grad.to(device) for grad in grads])

    is_sharp = case.surrogate in ("sigmoid", "fast_sigmoid")
    tolerance = 1e-4 + (50 if is_sharp else 4) * rounding
    tolerance = tolerance if case.dtype == torch.float32 else 2e-2
    for ours, theirs in zip(actual, expected, strict=True):
        assert_near(ours * safe.to(device), theirs * safe, tolerance)
    for ours, theirs in zip(fused_inputs, plain_inputs, strict=True):
        if ours is not None:
            assert_near(ours.grad, theirs.grad, tolerance)
    for ours, theirs in zip(fused.parameters(), plain.parameters(), strict=True):
        exact = torch.zeros_like(theirs) if theirs.grad is None else theirs.grad
        assert (ours.grad.cpu() - exact).abs().max() <= 10 * tolerance * (1 + exact.abs().max())
    for ours, theirs in zip(fused.buffers(), plain.buffers(), strict=True):
        if ours.numel():
            assert_near(ours, theirs.double(), 1e-5)


def exact_network(name, **options):
    """A spiking network whose membranes keep 1/128 clear of every edge, so no rounding tips one."""
    options = {"beta": 0.5, "threshold": 0.5 + 1 / 128, "learn_beta": True} | options
    model = create_model(name, 3, **options).eval()
    with torch.no_grad():
        for module in model.modules():
            if isinstance(module, nn.Conv2d):
                count, size = (1, 1) if module.kernel_size == (1, 1) else (24, 1 / 4)
                is_kept = torch.rand_like(module.weight) < count / module.weight[0].numel()
                module.weight.copy_(torch.randn_like(module.weight).sign() * is_kept * size)
            elif isinstance(module, nn.BatchNorm2d):
                module.weight.fill_(1)
                module.bias.fill_(1 / 8)
                module.running_var.fill_(1 - module.eps)
    return model


def check_network(name="lif_resnet18", device="cpu", size=(20, 24)):
    """A whole network that sends spikes, forward and backward, against plain torch."""
    torch.manual_seed(0)
    model, frames = exact_network(name), (torch.rand(2, 3, 2, *size) < 0.3).byte()
    plain, grad = copy.deepcopy(model).double(), torch.randn(3, 2, 3)
    with plain_torch():
        expected = plain.forward_steps(frames)
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        actual = model.to(device).forward_steps(frames.to(device))
        assert is_fused(actual)
        actual.backward(grad.to(device))
    expected.backward(grad.double())
    assert_near(actual, expected, 1e-4)
    for (key, ours), theirs in zip(model.named_parameters(), plain.parameters(), strict=True):
        assert theirs.grad.any(), key
        assert_near(ours.grad, theirs.grad, 1e-2 if ours.ndim == 0 else 1e-3)
