"""Whole networks on the fast paths, against plain torch and finite differences."""

import contextlib
import copy

import pytest
import torch
from firing_checks import (
    assert_near,
    check_network,
    exact_network,
    is_fused,
)
from torch.nn import functional

from snn_models import LIAF, LIF, MODEL_NAMES, Fire, create_model, plain_torch


@pytest.mark.parametrize("name", ["lif_resnet18", "sew_resnet18", "ms_resnet18"])
def test_a_whole_network_of_spikes_equals_plain_torch(name):
    check_network(name, size=(64, 56))


EDGE_SHAPES = [(1, 1, 40, 36), (1, 3, 40, 5), (2, 1, 5, 70), (1, 2, 7, 7)]


@pytest.mark.parametrize("name", [name for name in MODEL_NAMES if "34" not in name])
def test_gradients_equal_finite_differences_at_edge_shapes(name):
    """Spikes have no true gradient, so the spiking networks get analog neurons that never reset."""
    is_spiking = "d" not in name.split("_")[-1]
    model = create_model(name, 3, **({"neuron": LIAF, "threshold": 1e6} if is_spiking else {}))
    model.reset_norm_scales(0.7, 0.5)
    exact = copy.deepcopy(model).double()
    chosen = [key for key, p in model.named_parameters() if p.ndim < 2 or key == "conv1.weight"]
    for number, (batch, steps, *sides) in enumerate(EDGE_SHAPES):
        frames = torch.rand((batch, 1, *sides) if "2d" in name else (batch, steps, 2, *sides))
        # Batch statistics of a mere two or three values would be ill-conditioned.
        for network in (model, exact):
            network.eval().layer1.train(number == 0)
            network.bn1.train(number == 0)
        direction = {key: torch.randn_like(exact.get_parameter(key)) for key in chosen}
        ends = []
        for distance in (1e-8, -1e-8):
            moved = {key: exact.get_parameter(key) + distance * direction[key] for key in chosen}
            with torch.no_grad():
                network = copy.deepcopy(exact) if number == 0 else exact
                ends.append(torch.func.functional_call(network, moved, frames)[:, 0].mean())
        slope = (ends[0] - ends[1]) / 2e-8
        for how in (contextlib.nullcontext, plain_torch):
            network = copy.deepcopy(model) if number == 0 else model
            with how():
                output = network(frames)[:, 0].mean()
            grads = torch.autograd.grad(output, [network.get_parameter(key) for key in chosen])
            found = sum((g * direction[key]).sum() for g, key in zip(grads, chosen, strict=True))
            size = torch.cat([grad.flatten() for grad in grads]).norm()
            assert abs(found - slope) < 5e-3 * size, (frames.shape, how)


def gradients(model, frames):
    return torch.autograd.grad(model(frames).square().sum(), list(model.parameters()))


@pytest.mark.parametrize("edit", [torch.Tensor.zero_, lambda spikes: spikes.mul_(0.5)])
@pytest.mark.parametrize("watched", ["layer1.0", "layer1.0.act1", "layer1"])
def test_an_edit_in_a_hook_takes_effect(watched, edit):
    model, frames = exact_network("lif_resnet18"), torch.rand(2, 2, 2, 48, 48) < 0.3
    untouched = gradients(model, frames)

    def hook(_module, _inputs, spikes):
        edit(spikes.data[:, :, ::2])

    model.get_submodule(watched).register_forward_hook(hook)
    with plain_torch():
        expected = gradients(model, frames)
    assert not torch.allclose(expected[0], untouched[0])
    for ours, theirs in zip(gradients(model, frames), expected, strict=True):
        assert_near(ours, theirs.double(), 1e-2)


@pytest.mark.parametrize("kind", ["forward", "forward_pre", "full_backward", "full_backward_pre"])
@pytest.mark.parametrize(("watched", "calls"), [("layer1.0.bn2", 1), ("layer1.0.act2.neuron", 3)])
def test_every_kind_of_hook_is_called(kind, watched, calls):
    model, seen = create_model("lif_resnet18", 3), []
    getattr(model.get_submodule(watched), f"register_{kind}_hook")(lambda *_: seen.append(1))
    gradients(model, torch.rand(2, 3, 2, 16, 16) < 0.3)
    assert len(seen) == calls


def test_a_hook_on_the_stem_sees_its_spikes_before_the_pool():
    model, frames, seen = create_model("lif_resnet18", 3), torch.rand(2, 3, 2, 32, 32) < 0.3, []
    expected = model(frames)
    model.act1.register_forward_hook(lambda _module, _inputs, spikes: seen.append(spikes))
    assert torch.equal(model(frames), expected)
    assert seen[0].shape == (2, 3, 64, 16, 16)
    assert is_fused(seen[0])


def test_the_environment_turns_the_fast_paths_off(monkeypatch):
    layer, current = Fire(LIF()), torch.randn(2, 3, 4, requires_grad=True)
    assert is_fused(layer(current))
    monkeypatch.setenv("SNN_MODELS_PLAIN", "1")
    assert not is_fused(layer(current))
    assert "the fast paths are off" in repr(layer)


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
    frames = (torch.rand((6, 1, 64, 56) if "2d" in name else (4, 2, 2, 48, 40)) < 0.1).byte()
    for network in (model, plain):
        functional.cross_entropy(network(frames), torch.arange(len(frames)) % 5).backward()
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
        torch.testing.assert_close(ours.double(), theirs.double(), rtol=1e-2, atol=1e-2)
    assert_near(model.bn1.running_var, plain.bn1.running_var, 1e-5)
