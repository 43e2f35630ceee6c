"""The kernels against the plain definition: in Triton's interpreter, and on a GPU."""

import copy

import pytest
import torch
from firing_checks import check_firing, check_network, firing_cases
from hypothesis import HealthCheck, given, settings
from torch import distributed
from torch.utils._python_dispatch import TorchDispatchMode

from snn_models.functional.dynamics import Dynamics
from snn_models.functional.steps import Pool
from snn_models.fused.gpu import firing as gpu
from snn_models.fused.gpu import plain
from snn_models.fused.gpu.variants import Variant
from snn_models.fused.interface import Layer

passes = pytest.importorskip("snn_models.fused.gpu.passes")


def example(device, dtype=torch.float32, shortcut=None, **changes):
    variant = Variant(
        device, (dtype, shortcut, None), 3, 5, (False, False), "atan", ("zero", True, True),
        None, True, True, (False, False, True),
    )  # fmt: skip
    return variant._replace(**changes).example(torch.Generator().manual_seed(0))


def both_ways(backend, layer, grad=None):
    with torch.no_grad():
        fired = backend.forward(layer._replace(norm=copy.deepcopy(layer.norm)))
        if grad is None:
            grad = torch.arange(fired.output.numel()).sin().view_as(fired.output).to(fired.output)
        return fired.output, fired.spikes.sum(), *backend.backward(layer, fired.kept, grad, None)


def assert_equals_plain(layer, tolerance=1e-4):
    for found, expected in zip(both_ways(gpu, layer), both_ways(plain, layer), strict=True):
        if expected is not None:
            limit = tolerance * expected.abs().max().item()
            torch.testing.assert_close(found, expected, rtol=0, atol=limit, check_dtype=False)


# On a GPU, nearly every case builds kernels of its own.
@settings(max_examples=40, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(firing_cases)
def test_triton_firing_equals_the_definition(device, case):
    check_firing(case, device)


def test_triton_network_equals_the_definition(device):
    check_network("lif_resnet18", device)


@pytest.mark.parametrize("steps", [1, 4, 5, 14])
def test_triton_programs_go_through_many_tiles_and_spans(device, monkeypatch, steps):
    monkeypatch.setattr(passes, "SUMMING_PROGRAMS", 2)
    layer = example(device, steps=steps, channels=67, by_channel=(False, True))
    assert_equals_plain(layer._replace(current=layer.current[:, :, :3, :3].contiguous()))


def test_triton_adds_up_more_shares_than_a_tile_holds(device, monkeypatch):
    monkeypatch.setattr(passes, "_grid_for_totals", lambda n: passes.Grid(1, -(-n // 32), 1, 32))
    assert_equals_plain(example(device, channels=33, steps=4))


@pytest.mark.parametrize(
    ("dtype", "shortcut"),
    [
        (torch.float16, torch.uint8),
        (torch.bfloat16, torch.float32),
        (torch.float32, torch.bfloat16),
    ],
)
def test_triton_mixes_dtypes(device, dtype, shortcut):
    layer = example(device, dtype, shortcut)
    assert_equals_plain(layer, 1e-2)
    current_grad, shortcut_grad = both_ways(gpu, layer)[2:4]
    assert current_grad.dtype == dtype
    assert shortcut_grad.dtype == (dtype if shortcut == torch.uint8 else shortcut)


def test_triton_statistics_bear_a_mean_far_beyond_the_spread(device, monkeypatch):
    monkeypatch.setattr(passes, "SUMMING_PROGRAMS", 1)
    layer = example(device)._replace(current=1e4 + torch.randn(2, 2, 17, 17, 5, device=device))
    layer.norm.momentum = 1.0
    with torch.no_grad():
        gpu.forward(layer)
    variance, mean = torch.var_mean(layer.current.double().flatten(0, 3), 0)
    torch.testing.assert_close(layer.norm.running_var, variance.float(), rtol=1e-5, atol=0)
    torch.testing.assert_close(layer.norm.running_mean, mean.float(), rtol=1e-7, atol=0)
    assert layer.norm.num_batches_tracked == 1


def test_triton_backward_sees_the_forward_spikes_at_the_threshold(device):
    """Each second membrane is within a rounding of the threshold, and decides a reset."""
    current = torch.rand(1, 3, 16, 16, 16, device=device) / 2
    decay, threshold = current.new_tensor([0.7]), current.new_tensor([0.9])
    current[:, 1] = (threshold.double() - decay.double() * current[:, 0].double()).float()
    current[:, 0, ::2] *= 1 + 2**-23
    current[:, 2] = 0.0
    layer = Layer(current, None, None, Dynamics(decay, threshold), None, None, False, None)
    fired = gpu.forward(layer._replace(with_membrane=True))
    grads = gpu.backward(layer, fired.kept, torch.zeros_like(current), fired.membrane * 0 + 1)
    spikes = fired.output[:, 1] == 1
    assert 0.02 < spikes.float().mean() < 0.98
    assert torch.equal(grads.current[:, 1] == 0, spikes)
    assert torch.equal(fired.output, layer.dynamics.run(current)[0])


def test_triton_max_pool_passes_on_what_is_not_finite(device):
    def results(backend, on):
        layer = example(on, surrogate=None, pool=Pool(3, 2, 1), has_norm=False, training=False)
        layer.current[0, -1, 1, 1, 0] = torch.nan
        layer.current[1, -1] = -torch.inf
        return both_ways(backend, layer)[:3]

    # Which of a window of -inf wins is as on the CPU. torch's own GPU pool need not agree.
    found, expected = results(gpu, device), results(plain, torch.device("cpu"))
    torch.testing.assert_close(found, expected, equal_nan=True, check_device=False)


def test_triton_shares_statistics_between_processes(device, monkeypatch):
    """The other process is played by replaying what it would send, found by repeating."""
    whole = example(device, shortcut=torch.float32)
    grad = torch.randn_like(whole.current)
    expected = both_ways(plain, whole, grad)
    sent, results = {}, {}

    def all_reduce(values, group):
        sent[rank, values.dtype] = values.clone()
        values += sent.get((1 - rank, values.dtype), 0)

    monkeypatch.setattr(distributed, "all_reduce", all_reduce)
    for rank in (0, 1, 0, 1, 0):
        own = slice(rank, rank + 1)
        half = whole._replace(current=whole.current[own], shortcut=whole.shortcut[own], group="all")
        results[rank] = both_ways(gpu, half, grad[own])
    for index in (0, 2, 3):
        joined = torch.cat([results[r][index] for r in (0, 1)])
        torch.testing.assert_close(joined, expected[index], rtol=1e-4, atol=1e-4)
    for index in (5, 6, 7, 8):
        total = results[0][index] + results[1][index]
        torch.testing.assert_close(total, expected[index], rtol=1e-4, atol=1e-4)


def test_triton_layer_takes_three_launches_each_way_and_no_other_work(unchecked, monkeypatch):
    work = []

    class Watcher(TorchDispatchMode):
        def __torch_dispatch__(self, operation, types, arguments=(), options=None):
            if not operation.is_view and "empty" not in operation.name():
                work.append(operation.name())
            return operation(*arguments, **options or {})

    monkeypatch.setattr(passes, "launch", lambda kernel, *_, **__: work.append(kernel.__name__))
    layer = example(torch.device("cpu"), torch.bfloat16, torch.uint8, pool=Pool(3, 2))
    with Watcher():
        fired = gpu.forward(layer)
        gpu.backward(layer, fired.kept, fired.output, None)
    assert work == [
        "power_sums", "fill_table", "fire", "fire_backward", "add_shares", "through_statistics",
    ]  # fmt: skip


def test_triton_indexes_past_two_to_the_31(unchecked, interpreter, monkeypatch):
    """Only the programs that reach the last sample run, so the other memory is never touched."""
    from triton.runtime.interpreter import interpreter_builder as builder

    real_launch, set_index, set_size = passes.launch, builder.set_grid_idx, builder.set_grid_dim
    shape = (2, 4, 8, 64)

    def launch(kernel, grid, *arguments, **constants):
        parts, last = grid.parts, 4 if kernel.__name__ == "fire_backward" else 2
        if kernel.__name__ == "fill_table":  # from the parts that ran, less their empty tiles
            sums = arguments[0][-2:].clone()
            sums[:, 0] /= 2
            arguments = sums, *arguments[1:7], 2, *arguments[8:]
        elif kernel.__name__ == "add_shares":
            shares = (share[-4:].clone() for share in arguments[:3])
            arguments = *shares, *arguments[3:8], 4, 4, arguments[10]
        if parts == 1:
            return real_launch(kernel, grid, *arguments, **constants)
        with monkeypatch.context() as patch:
            patch.setattr(builder, "set_grid_dim", lambda *_: set_size(parts, 1, 1))
            patch.setattr(builder, "set_grid_idx", lambda x, *_: set_index(parts - last + x, 0, 0))
            return real_launch(kernel, grid._replace(parts=last), *arguments, **constants)

    try:
        current, grad = (torch.empty(2**19 + 1, *shape, dtype=torch.float16) for _ in range(2))
    except RuntimeError:
        pytest.skip("this system lends no 4 GB of addresses")
    current[-1], grad[-1] = torch.randn(2, *shape)
    layer = example(torch.device("cpu"), channels=64)
    expected = both_ways(plain, layer._replace(current=current[-1:]), grad[-1:])
    monkeypatch.setattr(passes, "launch", launch)
    monkeypatch.setattr(passes, "SUMMING_PROGRAMS", 2**31)
    found = both_ways(gpu, layer._replace(current=current), grad)
    assert torch.equal(found[0][-1:], expected[0])
    torch.testing.assert_close(found[2][-1:].float(), expected[2], rtol=2e-3, atol=2e-3)


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")
@pytest.mark.parametrize(("pool", "side"), [(None, 57), (Pool(3, 2), 28)])
def test_triton_on_a_busy_gpu_is_right_repeats_itself_and_never_waits(pool, side):
    """A race needs many programs at once, each with several tiles and waypoints."""
    layer = example(torch.device("cuda", 0), torch.bfloat16, channels=64, pool=pool)
    layer = layer._replace(current=torch.randn(8, 14, 57, 57, 64).to(layer.current))
    grad = torch.randn(8, 14, side, side, 64).to(layer.current)
    first, expected = both_ways(gpu, layer, grad), both_ways(plain, layer, grad)
    for index in (0, 2):  # among so many membranes, rounding tips a few
        difference = (first[index] - expected[index]).abs()
        assert (difference > 0.02 * expected[index].abs().max()).float().mean() < 1e-3
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):  # which refuses any wait for the host
        second = both_ways(gpu, layer, grad)
    graph.replay()
    torch.testing.assert_close(first, second, rtol=0, atol=0)


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")
def test_triton_on_a_gpu_runs_a_layer_past_two_to_the_31():
    if torch.cuda.mem_get_info(0)[0] < 16e9:
        pytest.skip("needs 16 GB")
    small = example(torch.device("cuda", 0), torch.bfloat16, channels=64, steps=8)
    copies = 2**31 // small.current.numel() + 1
    large = small._replace(current=small.current.repeat(copies, 1, 1, 1, 1))
    expected = both_ways(gpu, small, small.current)
    found = both_ways(gpu, large, large.current)
    for index in (0, 2):
        difference = (found[index][-2:] - expected[index]).abs()
        assert (difference > 0.02).float().mean() < 1e-3
    torch.cuda.empty_cache()
