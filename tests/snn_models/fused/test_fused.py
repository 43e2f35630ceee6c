"""The fast paths against the plain definition, in float64."""

import copy
import os
import subprocess
import sys

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from torch.nn import functional

from snn_models import LIAF, LIF, create_model, plain_torch
from snn_models.fused import firing
from snn_models.fused.cpu import winograd
from snn_models.fused.gpu import compiled
from snn_models.layers.fire import EventConv, Fire, Rectify, StepConv

seeds = st.integers(0, 2**31)
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")


def assert_near(actual, expected, tolerance):
    """Within a share of the largest expected value."""
    scale = max(float(expected.detach().abs().max()), 1e-2)
    torch.testing.assert_close(actual.double().cpu(), expected, rtol=0, atol=tolerance * scale)


class Unit(nn.Module):
    def __init__(self, kind, channels, pool):
        super().__init__()
        self.norm, self.pool = nn.BatchNorm2d(channels), pool
        self.act = (
            Rectify() if kind is Rectify else Fire(kind(beta=0.3 + 0.6 * float(torch.rand(()))))
        )
        for values in (self.norm.weight, self.norm.bias):
            nn.init.normal_(values, 0.3, 0.7)

    def forward(self, current, shortcut):
        return self.act(current, self.norm, shortcut, self.pool)


def margins(unit, current, shortcut):
    """For each channel, how near any membrane comes to a jump in the output or its gradient."""
    unit, seen = copy.deepcopy(unit), []
    if isinstance(unit.act, Rectify):
        unit.act = Fire(LIAF(beta=0, learn_beta=False))
    unit.act.neuron.register_forward_hook(lambda _m, _i, output: seen.append(output[1].detach()))
    unit(current, shortcut)
    distances = torch.stack([(torch.stack(seen) - edge).abs() for edge in (0, 0.5, 1)])
    return distances.amin((0, 1, 2, 4, 5))


def check_firing(kind, shape, dtype, with_shortcut, pool, training, offset, device="cpu"):
    unit = Unit(kind, shape[2], pool).train(training)
    unit.norm.running_mean += offset
    current = (torch.randn(shape) + offset).to(dtype)
    shortcut = torch.randn(shape).to(dtype) if with_shortcut else None
    plain, fused = copy.deepcopy(unit).double(), unit.to(device)

    def leaves(**to):
        return [
            x if x is None else x.to(**to).clone().requires_grad_() for x in (current, shortcut)
        ]

    plain_inputs, fused_inputs = leaves(dtype=torch.float64), leaves(device=device)
    # Rounding may rightly tip a membrane that lies on an edge, so such channels are left out.
    rounding = 2e-6 * (1 + offset)
    safe = (margins(plain, *plain_inputs) > rounding).view(-1, 1, 1)
    expected, actual = plain(*plain_inputs) * safe, fused(*fused_inputs)
    assert actual.dtype == dtype
    assert "_Fire" in repr(actual.grad_fn.next_functions) or min(shape[3:]) < 3
    actual = actual * safe.to(device)
    grad = torch.randn(expected.shape).to(dtype)
    expected.backward(grad.double())
    actual.backward(grad.to(device))

    tolerance = 2e-2 if dtype == torch.bfloat16 else 1e-4 + 2 * rounding
    assert_near(actual, expected, tolerance)
    pairs = zip(
        [*fused_inputs, *fused.parameters()], [*plain_inputs, *plain.parameters()], strict=True
    )
    for ours, theirs in pairs:
        if ours is not None:
            assert_near(ours.grad, theirs.grad, tolerance * (10 if ours.ndim == 0 else 1))
    for ours, theirs in zip(fused.norm.buffers(), plain.norm.buffers(), strict=True):
        assert_near(ours, theirs.double(), 1e-5)


@given(
    seed=seeds,
    kind=st.sampled_from([LIF, LIAF, Rectify]),
    shape=st.tuples(
        st.integers(2, 3), st.integers(1, 9), st.sampled_from([16, 48]), *[st.integers(3, 8)] * 2
    ),
    precision=st.sampled_from([(torch.float32, 0), (torch.float32, 300), (torch.bfloat16, 0)]),
    options=st.tuples(st.booleans(), st.booleans(), st.booleans()),
)
def test_cpu_firing_equals_the_definition(seed, kind, shape, precision, options):
    torch.manual_seed(seed)
    check_firing(kind, shape, precision[0], *options, offset=precision[1])


@pytest.mark.parametrize("shape", [(2, 3, 16, 1, 1), (2, 3, 16, 2, 7), (3, 4, 16, 13, 12)])
def test_cpu_firing_pools_tiny_inputs_and_spans_chunks(shape):
    check_firing(LIF, shape, torch.float32, True, True, True, 0)


def test_statistics_survive_a_mean_far_beyond_the_spread():
    unit = Unit(LIAF, 16, False)
    unit.norm.momentum = None
    current = torch.randn(4, 8, 16, 20, 20) + 30_000
    unit(current, None)
    assert_near(unit.norm.running_var, current.double().var((0, 1, 3, 4)), 1e-5)


GPU_CASES = [
    (LIF, torch.float32, True, False, True, 300),
    (LIAF, torch.bfloat16, False, True, True, 0),
]


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("case", GPU_CASES)
@pytest.mark.parametrize(
    "device", ["cpu", pytest.param("cuda", marks=[needs_gpu, pytest.mark.gpu])]
)
def test_compiled_firing_equals_the_definition(case, device, monkeypatch):
    if device == "cpu":
        assert compiled.works_on(torch.device("cpu"))
        monkeypatch.setattr(firing, "cpu", compiled)
    check_firing(case[0], (2, 3, 16, 5, 6), *case[1:], device=device)


@needs_gpu
@pytest.mark.gpu
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("name", ["lif_resnet18", "liaf_resnet18"])
def test_networks_learn_on_the_gpu(name):
    model = create_model(name, 4).cuda()
    frames, labels = (torch.rand(4, 8, 2, 64, 64) < 0.05).byte().cuda(), torch.arange(4).cuda()
    optimizer = torch.optim.Adam(model.parameters(), 1e-3)
    for _ in range(30):
        with torch.autocast("cuda", torch.bfloat16):
            loss = functional.cross_entropy(model(frames), labels)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    assert loss < 0.3


@given(
    seed=seeds,
    shape=st.tuples(st.integers(1, 9), st.integers(1, 19), st.integers(1, 19)),
    channels=st.sampled_from([64, 128]),
    filters=st.sampled_from([64, 128, 192]),
    dtype=st.sampled_from([torch.float32, torch.bfloat16, torch.uint8]),
    threads=st.integers(1, 2),
)
def test_winograd_equals_direct_convolution(seed, shape, channels, filters, dtype, threads):
    torch.manual_seed(seed)
    images = (3 * torch.rand(*shape, channels)).to(dtype)
    weight, grad = torch.randn(filters, channels, 3, 3), torch.randn(*shape, filters)
    exact_images, exact_weight = images.double().requires_grad_(), weight.double().requires_grad_()
    expected = functional.conv2d(exact_images.movedim(-1, 1), exact_weight, padding=1).movedim(
        1, -1
    )
    expected.backward(grad.double())
    usual_threads = torch.get_num_threads()
    torch.set_num_threads(threads)
    try:
        output = winograd.convolve(images, weight, torch.float32, transposed=False)
        input_grad = winograd.convolve(grad, weight, torch.float32, transposed=True)
        weight_grad = winograd.weight_gradient(images, grad)
    finally:
        torch.set_num_threads(usual_threads)
    assert_near(output, expected, 2e-5)
    assert_near(input_grad, exact_images.grad, 2e-5)
    assert_near(weight_grad, exact_weight.grad, 2e-5)


def test_winograd_as_laid_out_for_the_other_size_of_register(tmp_path):
    """Either layout runs on any CPU, if slowly."""
    code = f"""
from snn_models.fused.cpu.kernels.simd import CPU_FEATURES
CPU_FEATURES["avx512f"] = not CPU_FEATURES.get("avx512f")
import pytest
raise SystemExit(pytest.main([{__file__!r} + "::test_winograd_equals_direct_convolution"]))
"""
    own_cache = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    subprocess.run([sys.executable, "-c", code], env=own_cache, check=True)


@given(
    seed=seeds,
    shape=st.tuples(*[st.integers(1, 3)] * 2, st.just(2), *[st.integers(1, 40)] * 2),
    density=st.sampled_from([0, 0.05, 1]),
    dtype=st.sampled_from([torch.uint8, torch.int16, torch.float32, torch.bfloat16, torch.bool]),
)
def test_sparse_stem_equals_dense_convolution(seed, shape, density, dtype):
    torch.manual_seed(seed)
    frames = (torch.randint(1, 9, shape) * (torch.rand(shape) < density)).to(dtype)
    fast = EventConv(2)
    plain = copy.deepcopy(fast).double()
    actual, expected = fast(frames), plain(frames)
    grad = torch.randn_like(actual)
    actual.backward(grad)
    expected.backward(grad.double())
    assert_near(actual, expected, 1e-5)
    assert_near(fast.weight.grad, plain.weight.grad, 1e-5)


@pytest.mark.parametrize(("size", "stride"), [(3, 1), (3, 2), (1, 2)])
@pytest.mark.parametrize("changed", [False, True])
def test_convolution_of_spikes_sees_changes_made_in_place(size, stride, changed):
    conv = StepConv(64, 128, size, stride)
    plain = copy.deepcopy(conv).double()
    spikes = Fire(LIF())(torch.randn(2, 8, 64, 12, 12, requires_grad=True))
    if changed:
        spikes.mul_(0.3)
    exact = spikes.detach().double().requires_grad_()
    actual, expected = conv(spikes), plain(exact)
    grad = torch.randn_like(actual)
    assert_near(actual, expected, 2e-5)
    ours = torch.autograd.grad(actual, [spikes, conv.weight], grad)
    theirs = torch.autograd.grad(expected, [exact, plain.weight], grad.double())
    for pair in zip(ours, theirs, strict=True):
        assert_near(*pair, 2e-5)


def test_spikes_are_kept_as_bytes():
    def kept_bytes(name):
        sizes = {}

        def note(tensor):
            if tensor.ndim >= 4 and tensor.shape[0] in (2, 16):
                sizes[tensor.data_ptr()] = tensor.nbytes
            return tensor

        with torch.autograd.graph.saved_tensors_hooks(note, lambda tensor: tensor):
            logits = create_model(name, 3)(torch.ones(2, 8, 2, 64, 64, dtype=torch.uint8))
        assert logits.requires_grad
        return sum(sizes.values())

    assert kept_bytes("lif_resnet18") < 0.8 * kept_bytes("liaf_resnet18")


@pytest.mark.parametrize("name", ["liaf_resnet18", "resnet18_2d", "resnet18_3d"])
def test_whole_networks_agree_with_float64(name):
    # With a threshold that nothing reaches, no rounding error can grow into a different reset.
    model = create_model(name, 5, **({"threshold": 1e6} if "liaf" in name else {}))
    plain = copy.deepcopy(model).double()
    frames = (torch.rand((6, 1, 64, 56) if "2d" in name else (6, 3, 2, 64, 56)) < 0.1).byte()
    for network in (model, plain):
        functional.cross_entropy(network(frames), torch.arange(6) % 5).backward()
    for ours, theirs in zip(model.parameters(), plain.parameters(), strict=True):
        assert (ours.grad - theirs.grad).norm() <= 0.05 * theirs.grad.norm() + 1e-3
    assert_near(model.eval()(frames), plain.eval()(frames), 1e-4)


@pytest.mark.parametrize(
    ("name", "changes"),
    [
        ("conv1", {"stride": (1, 1)}),
        ("layer1.0.conv1", {"padding_mode": "reflect"}),
        ("layer1.0.conv2", {"dilation": (2, 2), "padding": (2, 2)}),
        ("bn1", {"track_running_stats": False}),
    ],
)
def test_changed_layers_are_obeyed(name, changes):
    model, frames = create_model("lif_resnet18", 3), (torch.rand(4, 4, 2, 32, 32) < 0.1).byte()
    vars(model.get_submodule(name)).update(changes)
    plain = copy.deepcopy(model).double()
    for network in (model, plain):
        network(frames)
    for ours, theirs in zip(model.layer1[0].buffers(), plain.layer1[0].buffers(), strict=True):
        assert_near(ours, theirs.double(), 1e-2)
    assert_near(model.bn1.running_var, plain.bn1.running_var, 1e-5)


def test_second_derivatives_need_plain_torch():
    unit, current = Unit(LIAF, 16, False), torch.randn(2, 3, 16, 4, 4, requires_grad=True)

    def curvature(unit, current):
        (grad,) = torch.autograd.grad(
            unit(current, None).square().sum(), current, create_graph=True
        )
        return torch.autograd.grad(grad.square().sum(), current)[0]

    with pytest.raises(RuntimeError, match="plain_torch"):
        curvature(unit, current)
    with plain_torch():
        actual = curvature(unit, current)
    assert_near(actual, curvature(unit.double(), current.double()), 1e-3)


def test_maps_of_a_few_pixels_equal_direct_convolution():
    for height, width, stride in ((1, 1, 1), (2, 1, 1), (2, 2, 1), (3, 4, 2), (2, 2, 2)):
        conv, steps = StepConv(16, 32, 3, stride), torch.randn(2, 3, 16, height, width)
        assert_near(conv(steps), copy.deepcopy(conv).double()(steps.double()), 1e-5)
