"""The check of each variant at its first use, and plain torch taking over."""

import copy
import sys
import warnings

import pytest
import torch
from firing_checks import Case, check_firing, firing_cases
from hypothesis import HealthCheck, given, settings
from torch import nn

from snn_models import LIF, Fire
from snn_models.functional.steps import Pool
from snn_models.fused.gpu import firing as gpu
from snn_models.fused.switch import plain_torch

CPU = torch.device("cpu")
PASSES = "snn_models.fused.gpu.passes"


@pytest.fixture
def passes(as_gpu, interpreter):
    return pytest.importorskip(PASSES)


def assert_learns_as_plain_torch(pool=None, norm=None):
    fire, norm = Fire(LIF()), norm or nn.BatchNorm2d(2)
    current, results = torch.randn(2, 2, 2, 5, 5), []
    for is_plain in (False, True):
        own_fire, own_norm = copy.deepcopy(fire), norm if is_plain else copy.deepcopy(norm)
        leaves = [current.clone().requires_grad_(), *own_fire.parameters(), *own_norm.parameters()]
        with plain_torch() if is_plain else torch.enable_grad():
            output = own_fire(leaves[0], own_norm, None, pool)
        grads = torch.autograd.grad(
            output, leaves, current[..., : output.shape[3], : output.shape[4]]
        )
        results.append([output, *grads, *own_norm.buffers()])
    torch.testing.assert_close(*results, rtol=1e-4, atol=1e-4)


def warnings_of(work):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        work()
        work()
    return [str(warning.message) for warning in caught]


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(firing_cases)
def test_triton_stand_in_equals_the_definition(as_gpu, monkeypatch, case):
    monkeypatch.setattr(gpu, "_passes", lambda device: "unused")
    monkeypatch.setattr(gpu, "_is_sound", lambda *_: False)
    check_firing(case)


@pytest.mark.parametrize(
    "case",
    [
        Case(dtype=torch.bfloat16, shortcut=True, pool=Pool(3, 2, 1)),
        Case(kind="relu", dtype=torch.float16, norm=None, pool=Pool(2, 2)),
        Case(kind="liaf", norm="eval", pool=Pool(2, 2, average=True)),
        Case(kind="leaky", reset="subtract", reset_delay=False, by_channel=True, streams=True),
    ],
    ids=lambda case: case.kind,
)
def test_triton_check_does_not_take_rounding_for_a_fault(checked_device, case):
    check_firing(case._replace(shape=(2, 2, 2, 4, 4)), checked_device)
    assert gpu.works_on(checked_device)


def test_triton_check_passes_once_and_leaves_no_trace(passes):
    fire, norm, current = Fire(LIF()), nn.BatchNorm2d(2), torch.randn(2, 3, 2, 4, 4)
    random_state = torch.get_rng_state()
    with torch.inference_mode(), torch.autocast("cpu"):
        fire(current, norm)
        assert torch.is_autocast_enabled("cpu")
        assert not torch.is_grad_enabled()
    for other_shape in (current, current[:1, :2, :, 1:]):
        fire(other_shape, norm).sum().backward()
    assert gpu.works_on(CPU)
    assert gpu._is_sound.cache_info().misses == 2  # forward and backward
    assert norm.num_batches_tracked == 3
    assert torch.equal(torch.get_rng_state(), random_state)


@pytest.mark.parametrize(
    "kernel",
    ["power_sums", "fill_table", "fire", "fire_backward", "add_shares", "through_statistics"],
)
def test_triton_kernel_that_is_wrong_gives_way_and_says_so_once(passes, monkeypatch, kernel):
    real_launch = passes.launch
    # Each is given one of its inputs 2 % too large.
    spoilt = {"fill_table": 1, "fire": 4, "fire_backward": 7, "through_statistics": 1}.get(
        kernel, 0
    )

    def launch(launched, grid, *arguments, **constants):
        arguments = list(arguments)
        if launched.__name__ == kernel:
            arguments[spoilt] = arguments[spoilt] * 1.02
        real_launch(launched, grid, *arguments, **constants)

    monkeypatch.setattr(passes, "launch", launch)
    (message,) = warnings_of(assert_learns_as_plain_torch)
    assert "differ from plain torch in" in message
    assert not gpu.works_on(CPU)


@pytest.mark.parametrize("kernel", ["fire", "fire_backward"])
def test_triton_variant_that_fails_to_build_later_gives_way(passes, monkeypatch, kernel):
    real_launch = passes.launch

    def launch(launched, *arguments, **constants):
        if launched.__name__ == kernel and constants["SIZE"] > 1:
            raise RuntimeError("at 12:3\nptxas is out of sorts")
        real_launch(launched, *arguments, **constants)

    monkeypatch.setattr(passes, "launch", launch)
    assert_learns_as_plain_torch()
    (message,) = warnings_of(lambda: assert_learns_as_plain_torch(Pool(3, 2)))
    assert "ptxas is out of sorts" in message


def test_triton_is_not_given_up_for_want_of_memory(passes, monkeypatch):
    def launch(*arguments, **constants):
        raise torch.OutOfMemoryError

    with monkeypatch.context() as patch, pytest.raises(torch.OutOfMemoryError):
        patch.setattr(passes, "launch", launch)
        assert_learns_as_plain_torch()
    assert gpu.works_on(CPU)


def test_triton_is_not_given_up_for_a_graph_captured_too_soon(passes, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(RuntimeError, match="before you capture"):
        patch.setattr(torch.cuda, "is_initialized", lambda: True)
        patch.setattr(torch.cuda, "is_current_stream_capturing", lambda: True)
        assert_learns_as_plain_torch()
    assert gpu.works_on(CPU)


def test_triton_leaves_a_norm_with_gaps_in_its_memory_to_plain_torch(passes):
    norm = nn.BatchNorm2d(2).eval()
    norm.running_mean = torch.tensor([0.1, 9.0, 0.2, 9.0])[::2]
    assert not copy.deepcopy(norm).running_mean.is_contiguous()
    assert_learns_as_plain_torch(norm=norm)


def test_without_triton_plain_torch_runs_and_says_so_once(as_gpu, monkeypatch):
    for name in [
        name for name in sys.modules if name.startswith((PASSES, f"{gpu.__package__}.ker"))
    ]:
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.setitem(sys.modules, "triton", None)
    (message,) = warnings_of(assert_learns_as_plain_torch)
    assert "ModuleNotFoundError" in message
