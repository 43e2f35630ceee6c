import numpy as np
import onnx
import onnxruntime
import pytest
import snntorch
import torch
from export_networks import events, lively, stepped
from torch import nn

from snn_models import LIAF, LIF, MultiStep, export
from snn_models.networks.resnet import ResNet2D, ResNet3D, SpikingResNet


def shallow(kind, *neuron):
    """Two blocks, of which one has a projection, as the exporter is slow."""
    model = kind(*neuron, (1, 1, 1, 1), 5)
    model.layer3 = model.layer4 = nn.Identity()
    model.fc = nn.Linear(model.fc.in_features // 4, 5)
    return model


def session_of(model, frames, path):
    export(model, path, frames.shape[:-3:-1])
    onnx.checker.check_model(path, full_check=True)
    return onnxruntime.InferenceSession(path)


def check_steps(model, frames, path):
    session = session_of(model, frames, path)
    for batch in (frames, frames[:1]):
        inputs = session.get_inputs()[1:]
        assert {value.shape[0] for value in inputs} == {"batch"}
        state = {v.name: np.zeros((len(batch), *v.shape[1:]), np.float32) for v in inputs}
        for frame, (logits, expected) in zip(batch.unbind(1), stepped(model, batch), strict=True):
            names = ["logits", *(f"next.{name}" for name in state)]
            found, *after = session.run(names, {"frame": frame.numpy()} | state)
            state = dict(zip(state, after, strict=True))
            np.testing.assert_allclose(found, logits, atol=1e-4)
            assert list(state) == [f"state.{key}" for key in expected]
            for key, value in expected.items():
                np.testing.assert_allclose(state[f"state.{key}"], value, atol=1e-3)


def test_a_spiking_resnet_steps_in_onnx_runtime(tmp_path):
    frames = events(3, 4, 2, 20, 36)
    check_steps(lively(shallow(SpikingResNet, LIF), frames), frames, tmp_path / "net.onnx")
    assert b"resnet.py" not in (tmp_path / "net.onnx").read_bytes()
    kinds = [node.op_type for node in onnx.load(tmp_path / "net.onnx").graph.node]
    assert "BatchNormalization" not in kinds
    assert kinds.count("Transpose") < 3


class Turned(nn.Module):
    """Its moves change the order but not the shape, and one copy changes the values."""

    def forward(self, values):
        turned = values.movedim(2, 3).contiguous().view(values.shape)
        return (3 * turned).to(torch.int32).to(torch.float32) / 2


def test_moves_that_change_something_are_kept(tmp_path):
    model = MultiStep(nn.Conv2d(2, 4, 3), Turned(), LIF())
    check_steps(model, events(3, 3, 2, 5, 6), tmp_path / "net.onnx")


def test_neurons_of_every_kind_step_in_onnx_runtime(tmp_path):
    model = MultiStep(
        nn.Conv2d(2, 4, 3), nn.BatchNorm2d(4), nn.MaxPool2d(2), snntorch.Leaky(0.9),
        nn.Conv2d(4, 4, 1), nn.BatchNorm2d(4), LIAF(torch.rand(4, 1, 1)), nn.AvgPool2d(2, 1),
        nn.Flatten(), nn.Dropout(), nn.BatchNorm1d(24),
        snntorch.Synaptic(0.7, 0.8, reset_delay=False), nn.BatchNorm1d(24),
        snntorch.Alpha(0.7, 0.6, 0.3, init_hidden=True), nn.Linear(24, 9), nn.BatchNorm1d(9),
        snntorch.RLeaky(0.8, linear_features=9),
    )  # fmt: skip
    frames = events(3, 8, 2, 8, 10)
    check_steps(lively(model, frames), frames, tmp_path / "net.onnx")


@pytest.mark.parametrize(("kind", "shape"), [(ResNet2D, (1, 20, 36)), (ResNet3D, (8, 2, 20, 36))])
def test_a_network_without_state_is_exported_whole(kind, shape, tmp_path):
    frames = events(3, *shape)
    model = lively(shallow(kind), events(6, *shape))
    session = session_of(model, frames, tmp_path / "net.onnx")
    for batch in (frames, frames[:1]):
        (found,) = session.run(["logits"], {"input": batch.numpy()})
        np.testing.assert_allclose(found, model(batch).detach(), atol=2e-3)


class Adaptive(nn.Module):
    def forward(self, current, threshold=None):
        threshold = torch.ones_like(current) if threshold is None else threshold
        spikes = (current > threshold).float()
        return spikes, threshold + spikes


class Counting(nn.Module):
    calls = 0

    def forward(self, current):
        self.calls += 1
        return current * self.calls


class Branching(nn.Module):
    def forward(self, current):
        return current if current.sum() > 0 else -current


@pytest.mark.parametrize(
    ("layer", "message"),
    [(Adaptive, "'1.threshold' does not"), (Counting, "'1.calls' is not"), (Branching, "ONNX can")],
)
def test_what_would_compute_something_else_is_refused(layer, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        export(MultiStep(nn.Linear(3, 4), LIF(), layer()), tmp_path / "net.onnx")
    assert not list(tmp_path.iterdir())
