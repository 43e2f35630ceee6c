"""The fast convolutions against torch's, in float64."""

import copy
import os
import subprocess
import sys

import pytest
import torch
from firing_checks import (
    assert_near,
)
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from torch.nn import functional

from snn_models import LIF, MultiStep
from snn_models.fused.cpu import winograd
from snn_models.layers.convolutions import StepConv

seeds = st.integers(0, 2**31)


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
    fast = StepConv(2, 64, 7, 2)
    plain = copy.deepcopy(fast).double()
    actual, expected = fast(frames), plain(frames)
    grad = torch.randn_like(actual)
    actual.backward(grad)
    expected.backward(grad.double())
    assert_near(actual, expected, 1e-5)
    assert_near(fast.weight.grad, plain.weight.grad, 1e-5)


def check_convolution(network, steps):
    plain, exact = copy.deepcopy(network).double(), steps.double().requires_grad_()
    actual, expected = network(steps.requires_grad_()), plain(exact)
    grad = torch.randn_like(actual)
    assert_near(actual, expected, 2e-5)
    ours = torch.autograd.grad(actual, [steps, *network.parameters()], grad)
    theirs = torch.autograd.grad(expected, [exact, *plain.parameters()], grad.double())
    for pair in zip(ours, theirs, strict=True):
        assert_near(*pair, 2e-5)


@pytest.mark.parametrize(("size", "stride"), [(3, 1), (3, 2), (1, 2)])
@pytest.mark.parametrize("between", [nn.Identity(), nn.Hardtanh(0, 0.3, inplace=True)])
def test_convolution_of_spikes_sees_changes_made_in_place(size, stride, between):
    conv = nn.Conv2d(64, 128, size, stride, size // 2)
    neuron = LIF(0.5, 0.3, learn_beta=False)
    check_convolution(MultiStep(neuron, between, conv), torch.randint(4, (2, 4, 64, 12, 12)) / 4)


@pytest.mark.parametrize(
    ("height", "width", "stride"),
    [(1, 1, 1), (2, 1, 1), (2, 2, 1), (3, 4, 2), (2, 2, 2), (7, 1, 2)],
)
def test_maps_of_a_few_pixels_equal_direct_convolution(height, width, stride):
    check_convolution(StepConv(16, 32, 3, stride), torch.randn(2, 3, 16, height, width))
