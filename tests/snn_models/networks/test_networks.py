import copy
import gc
import pickle
import weakref

import pytest
import snntorch
import torch
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import save_file
from snntorch import functional as spike_functional
from snntorch import surrogate
from torch import nn
from torch.nn import functional

from snn_models import LIAF, LIF, MODEL_NAMES, create_model
from snn_models.functional.surrogates import RECTANGLE

SPIKING = ["lif_resnet18", "liaf_resnet18"]


def batch(name="", size=(40, 36), steps=4, count=3):
    shape = (count, 1, *size) if "2d" in name else (count, steps, 2, *size)
    return (torch.rand(shape) < 0.1).byte()


def learn(model, frames):
    loss = functional.cross_entropy(model(frames), torch.arange(len(frames)) % 3)
    loss.backward()
    return loss.item()


@given(seed=st.integers(0, 2**31), beta=st.floats(0.05, 0.95), smooth=st.booleans())
def test_lif_equals_a_stepped_leaky(seed, beta, smooth):
    torch.manual_seed(seed)
    spike_grad = surrogate.atan() if smooth else None
    ours = LIF(beta, spike_grad=spike_grad)
    theirs = snntorch.Leaky(
        ours.beta.item(), 0.5, spike_grad or RECTANGLE, learn_beta=True, reset_mechanism="zero"
    )
    snntorch.SpikingNeuron.instances.remove(theirs)
    currents, weights = torch.randn(6, 4, 5, requires_grad=True), torch.randn(2, 6, 4, 5)
    results = []
    for neuron, decay in ((ours, ours.beta_logit), (theirs, theirs.beta)):
        mem, records = neuron.init_leaky(), []
        for current in currents:
            spk, mem = neuron(current, mem)
            records.append(torch.stack([spk, mem]))
        records = torch.stack(records, 1)
        results.append(
            [records, *torch.autograd.grad((records * weights).sum(), [currents, decay])]
        )
    results[1][2] *= beta * (1 - beta)  # through our sigmoid
    torch.testing.assert_close(*results, rtol=1e-4, atol=1e-5)


def test_neurons_on_a_case_worked_out_by_hand():
    currents = torch.tensor([0.5, 0.25, 0.5, -1.0], requires_grad=True)
    for neuron, expected in ((LIF(0.5), [0, 0, 1, 0]), (LIAF(0.5), [0.5, 0.5, 0.75, -0.2])):
        assert isinstance(neuron, snntorch.SpikingNeuron)
        mem, outputs = None, []
        for current in currents:
            output, mem = neuron(current, mem)
            outputs.append(output.item())
        assert outputs == pytest.approx(expected)
    excess = torch.tensor([-0.5, -0.49, 0, 0.49, 0.5], requires_grad=True)
    assert torch.autograd.grad(RECTANGLE(excess).sum(), excess)[0].tolist() == [0, 1, 1, 1, 0]
    assert LIF().beta_logit.item() == pytest.approx(0.5)


@pytest.mark.parametrize(
    ("name", "count"),
    [
        ("lif_resnet18", 11_686_393),
        ("liaf_resnet34", 21_794_569),
        ("sew_resnet18", 11_686_376),
        ("sew_resnet34", 21_794_536),
        ("ms_resnet18", 11_690_600),
        ("ms_resnet34", 21_798_760),
        ("resnet50_2d", 25_550_760),
        ("resnet18_2d", 11_683_240),
        ("resnet34_2d", 21_791_400),
        ("resnet18_3d", 28_563_432),
        ("resnet34_3d", 48_226_024),
    ],
)
def test_parameter_counts_are_the_papers(name, count):
    with torch.device("meta"):
        assert sum(p.numel() for p in create_model(name).parameters()) == count


@pytest.mark.parametrize("name", MODEL_NAMES)
def test_every_parameter_gets_a_gradient(name):
    model = create_model(name, 3)
    model.reset_norm_scales(0.7, 0.5)
    learn(model, batch(name))
    assert [key for key, p in model.named_parameters() if not p.grad.abs().sum() > 0] == []


def test_the_stem_gives_55_by_55():
    model, shapes = create_model("lif_resnet18"), []
    model.layer1.register_forward_pre_hook(lambda _, inputs: shapes.append(inputs[0].shape))
    model(batch(size=(224, 224), steps=1, count=1))
    assert shapes == [(1, 1, 64, 55, 55)]


@pytest.mark.parametrize("size", [(1, 1), (4, 9), (8, 8), (28, 28), (33, 71)])
def test_any_size_and_step_count_agree_with_float64(size):
    model, frames = create_model("liaf_resnet18", 3).eval(), batch(size=size, steps=size[0] % 5)
    expected = copy.deepcopy(model).double()(frames)
    assert expected.dtype == torch.float64
    torch.testing.assert_close(model(frames), expected.float(), rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("name", SPIKING)
def test_networks_keep_no_state(name):
    model, other, frames = create_model(name, 3), create_model(name, 3), batch()
    first = model(frames)
    learn(model, batch(count=2))
    learn(model, batch(steps=2))
    learn(other, frames)
    assert torch.equal(model(frames), first)
    for dtype in (torch.bool, torch.int16, torch.int64, torch.float16, torch.float64):
        assert torch.equal(model(frames.to(dtype)), first)


def test_step_logits_suit_snntorch():
    model, frames = create_model("lif_resnet18", 3), batch()
    time_first = create_model("lif_resnet18", 3, batch_first=False)
    time_first.load_state_dict(model.state_dict())
    steps = time_first.forward_steps(frames.transpose(0, 1))
    assert steps.shape == (4, 3, 3)
    torch.testing.assert_close(steps.mean(0), model(frames))
    spike_functional.ce_rate_loss()(steps, torch.arange(3)).backward()
    assert time_first.conv1.weight.grad.any()


def test_swapped_time_and_channel_name_the_expected_shape():
    with pytest.raises(ValueError, match=r"\(B, T, 2, H, W\), got \(3, 2, 4, 40, 36\)"):
        create_model("lif_resnet18")(batch().transpose(1, 2))
    with pytest.raises(ValueError, match=r"\(B, 1, H, W\)"):
        create_model("resnet18_2d")(batch())


def test_a_deleted_model_leaves_nothing_behind():
    remains = []
    for _ in range(20):
        model = create_model("lif_resnet18", 3).eval()
        model(batch(size=(8, 8)))
        remains += [weakref.ref(part) for part in (*model.modules(), *model.parameters())]
    del model
    gc.collect()
    assert not any(ref() is not None for ref in remains)


@pytest.mark.parametrize("name", SPIKING)
def test_copies_work_after_a_backward_pass(name):
    model, frames, fresh = create_model(name, 3), batch(), create_model(name, 3)
    learn(model, frames)
    fresh.load_state_dict(model.state_dict(), strict=True)
    for twin in (pickle.loads(pickle.dumps(model)), copy.deepcopy(model), fresh):
        assert torch.equal(twin(frames), model(frames))


@pytest.mark.parametrize("name", SPIKING)
def test_bfloat16_autocast_trains(name):
    model, frames, losses = create_model(name, 3), batch(), []
    optimizer = torch.optim.Adam(model.parameters(), 3e-4, fused=True)
    for _ in range(12):
        optimizer.zero_grad()
        with torch.autocast("cpu", torch.bfloat16):
            losses.append(learn(model, frames))
        optimizer.step()
    assert losses[-1] < losses[0] / 2


@pytest.mark.parametrize("name", SPIKING)
@pytest.mark.parametrize("training", [True, False])
def test_gradients_are_finite_for_huge_inputs(name, training):
    model = create_model(name, 3).train(training)
    frames = (200.0 * batch() - 100).requires_grad_()
    learn(model, frames)
    assert all(tensor.grad.isfinite().all() for tensor in (frames, *model.parameters()))


def test_another_surrogate_changes_the_gradients_alone():
    model, smooth = (
        create_model("lif_resnet18", 3, spike_grad=g).double() for g in (None, surrogate.atan())
    )
    smooth.load_state_dict(model.state_dict())
    frames = batch()
    assert learn(model, frames) == learn(smooth, frames)
    assert not torch.allclose(model.conv1.weight.grad, smooth.conv1.weight.grad)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_works_under_a_users_compile_as_one_graph():
    model, frames = create_model("liaf_resnet18", 3, threshold=1e6), batch(steps=2)
    twin = copy.deepcopy(model)
    compiled = torch.compile(twin, fullgraph=True, backend="eager")
    assert learn(compiled, frames) == pytest.approx(learn(model, frames), rel=1e-3)
    torch.testing.assert_close(twin.fc.weight.grad, model.fc.weight.grad, rtol=1e-2, atol=1e-3)


def test_converting_to_sync_batch_norm_drops_no_neuron():
    model, frames = create_model("lif_resnet18", 3), batch()
    converted = nn.SyncBatchNorm.convert_sync_batchnorm(copy.deepcopy(model))
    kinds = [type(module) for module in converted.modules()]
    assert (kinds.count(LIF), kinds.count(nn.SyncBatchNorm), kinds.count(nn.BatchNorm2d)) == (
        17,
        20,
        0,
    )
    assert torch.equal(converted(frames), model(frames))


def test_imagenet_weights_from_a_file(tmp_path):
    weights = create_model("resnet18_2d").state_dict() | {"conv1.weight": torch.randn(64, 3, 7, 7)}
    save_file(weights, tmp_path / "resnet18.safetensors")
    grey = weights["conv1.weight"].sum(1)
    spiking = create_model("liaf_resnet18", pretrained=tmp_path / "resnet18.safetensors")
    assert torch.equal(spiking.conv1.weight, torch.stack([-grey, grey], 1))
    assert torch.equal(spiking.fc.weight, weights["fc.weight"])
    flat = create_model("resnet18_2d", 7, pretrained=tmp_path / "resnet18.safetensors")
    assert torch.equal(flat.conv1.weight[:, 0], grey)
    assert torch.equal(flat.layer4[0].downsample[0].weight, weights["layer4.0.downsample.0.weight"])
    with pytest.raises(
        ValueError, match=r"resnet18\.safetensors.*layer1\.2\.conv1\.weight is missing"
    ):
        create_model("lif_resnet34", pretrained=tmp_path / "resnet18.safetensors")
    with pytest.raises(ValueError, match="3D"):
        create_model("resnet18_3d", pretrained="imagenet")


@torch.no_grad()
def test_inference_in_parts_equals_the_whole_batch_that_a_hook_sees():
    model, frames = (
        create_model("liaf_resnet18", 3, threshold=1e6).eval(),
        batch(size=(224, 224), count=3),
    )
    in_parts, seen = model.forward_steps(frames), []
    model.layer2.register_forward_hook(lambda _module, _inputs, output: seen.append(len(output)))
    torch.testing.assert_close(in_parts, model.forward_steps(frames), rtol=1e-3, atol=1e-5)
    assert seen == [3]
