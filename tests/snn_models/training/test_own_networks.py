"""Any module, on any dataset, with any loss."""

import copy

import numpy as np
import pytest
import snntorch
import tonic
import torch
from snntorch import functional as snn_functional
from torch import nn
from torch.nn import functional
from torch.utils.data import Subset, TensorDataset
from training_fixtures import QUIET, assert_same_weights, recordings, small_network, stored

from snn_models import MultiStep, Recipe, create_model, evaluate, load_checkpoint, predict, train
from snn_models.training.data.augmentation import mix
from snn_models.training.data.inputs import Inputs
from snn_models.training.data.loading import Batch
from snn_models.training.network.classifier import Classifier
from snn_models.training.objective import Objective, tet_loss

FAST = QUIET | {"epochs": 6, "batch_size": 8, "lr": 0.03}
DATA = {"train": recordings(32), "val": recordings(11, seed=1)}


class Stepped(nn.Module):
    """As in snnTorch's tutorials, and never reset."""

    def __init__(self, time_first=False):
        super().__init__()
        self.hidden, self.out = nn.Linear(60, 16), nn.Linear(16, 2)
        self.neuron, self.time_axis = snntorch.Leaky(0.9, init_hidden=True), 1 - time_first

    def forward(self, frames):
        frames = frames.flatten(2).unbind(self.time_axis)
        return torch.stack([self.out(self.neuron(self.hidden(frame))) for frame in frames]), None


class Pooled(nn.Linear):
    def __init__(self):
        super().__init__(60, 2)

    def forward(self, frames):
        return super().forward(frames.mean(1).flatten(1))


class Backwards(Pooled):
    """Its early logits depend on late frames."""

    def forward(self, frames):
        return nn.Linear.forward(self, (frames - frames.mean(1, keepdim=True)).flatten(2))


class OneTimeStep(Stepped):
    def forward(self, frames):
        return self.out(self.neuron(self.hidden(frames.flatten(2))))


class Remembering(Stepped):
    def __init__(self):
        super().__init__()
        self.neuron, self.mem = snntorch.Leaky(0.9), torch.zeros(0)

    def forward(self, frames):
        for frame in frames.flatten(2).unbind(1):
            _, self.mem = self.neuron(self.hidden(frame), self.mem.detach())
        return self.out(self.mem)


class Strided(Pooled):
    """It gives logits for every other time step."""

    def forward(self, frames):
        return nn.Linear.forward(self, frames[:, ::2].flatten(2))


def time_first(network):
    network.batch_first = False
    return network


NETWORKS = {
    "multi-step": small_network,
    "multi-step, time first": lambda: time_first(small_network()),
    "stepped": Stepped,
    "stepped, time first": lambda: time_first(Stepped(time_first=True)),
    "pooled": Pooled,
    "strided": Strided,
}


@pytest.mark.parametrize("kind", NETWORKS)
def test_a_module_learns_and_loads_again(kind, tmp_path):
    network = NETWORKS[kind]()
    data = {"train": recordings(32, steps=(3, 8, 4)), "val": recordings(11, 1, steps=(8, 2, 5))}
    assert train(data, network, tmp_path, **FAST)["val"]["top1"] == 1
    loaded = load_checkpoint(tmp_path, NETWORKS[kind]())
    torch.testing.assert_close(loaded.state_dict(), network.state_dict())
    assert (loaded.classes, loaded.odg, loaded.input_shape) == (["0", "1"], None, (3, 2, 6, 5))
    assert network.trained_on == loaded.trained_on
    copy.deepcopy(network)
    with pytest.raises(ValueError, match=r"no code.*model="):
        load_checkpoint(tmp_path)


@pytest.mark.parametrize(
    "build", [*NETWORKS.values(), Backwards, lambda: create_model("liaf_resnet18", 2)]
)
@pytest.mark.parametrize("loss", ["cross-entropy", "tet"])
def test_padding_and_neighbours_change_no_samples_logits_or_loss(build, loss):
    network, objective = Classifier(build().eval()), Objective(Recipe(), loss)
    lengths, labels = torch.tensor([3, 1, 2]), torch.tensor([0, 1, 1])
    frames = torch.randint(0, 4, (3, 3, 2, 6, 5), dtype=torch.uint8)
    frames *= (torch.arange(3) < lengths[:, None])[..., None, None, None]

    def judged(frames, labels, lengths=None):
        return objective(network, Batch(frames, labels, lengths, []), torch.no_grad(), 0)[:2]

    alone = [judged(frames[[n], :length], labels[[n]]) for n, length in enumerate(lengths)]
    losses, logits = zip(*alone, strict=True)
    expected = torch.stack(losses).mean(), torch.cat(logits)
    torch.testing.assert_close(judged(frames, labels, lengths), expected)
    torch.testing.assert_close(network(frames, lengths).running()[-1], expected[1])


@pytest.mark.parametrize(
    ("build", "cause"),
    [
        (lambda: nn.Sequential(*small_network()), "fails on frames.*MultiStep"),
        (Remembering, "keeps a state from one batch to the next"),
        (OneTimeStep, "neurons once, not over time.*MultiStep"),
        (lambda: Stepped(time_first=True), "mixes the samples.*batch_first = False"),
        (lambda: MultiStep(nn.Conv2d(2, 2, 1)), r"not into \(B, T, classes\)"),
        (lambda: MultiStep(nn.Flatten(), nn.Linear(60, 1)), "1 outputs, and the data 2 classes"),
        (lambda: nn.Linear, "or an nn.Module"),
    ],
)
def test_a_module_that_would_learn_wrongly_is_refused(build, cause, tmp_path):
    with pytest.raises(ValueError, match=cause):
        train(DATA, build(), tmp_path, **FAST)
    assert not list(tmp_path.iterdir())


def test_a_changed_network_is_not_rebuilt_by_its_old_name(tmp_path):
    network, options = create_model("liaf_resnet18", 2), QUIET | {"epochs": 1}
    train({"train": recordings(4)}, network, tmp_path / "whole", **options)
    assert load_checkpoint(tmp_path / "whole").config == network.config
    network.act1.neuron.negative_slope = 0.7
    train({"train": recordings(4)}, network, tmp_path / "changed", **options)
    with pytest.raises(ValueError, match="your own SpikingResNet"):
        load_checkpoint(tmp_path / "changed")


class Camera(tonic.Dataset):
    sensor_size, classes = (5, 6, 2), ("top", "next", "unused")

    def __init__(self, transform=None, target_transform=None):
        super().__init__("", transform, target_transform)
        self.targets = [number % 2 for number in range(24)]

    def __len__(self):
        return len(self.targets)

    def __getitem__(self, index):
        count = 0 if index == 5 else 40 + 3 * index
        x, t = np.arange(count) % 5, np.arange(count) * 100
        events = tonic.io.make_structured_array(x, np.full(count, index % 2 * 4), t, x % 2)
        return (self.transform or np.asarray)(events), (self.target_transform or int)(index % 2)


def framed(*before, **how):
    return tonic.transforms.Compose([*before, tonic.transforms.ToFrame(Camera.sensor_size, **how)])


@pytest.mark.filterwarnings("ignore:.*No events:UserWarning")
@pytest.mark.parametrize(
    "transform",
    [
        tonic.transforms.ToFrame(Camera.sensor_size, n_time_bins=3),
        framed(n_time_bins=3),
        framed(time_window=2000),
    ],
)
def test_tonics_frames_train_with_an_empty_recording_among_them(transform, tmp_path):
    data = {
        "train": Subset(Camera(transform), range(16)),
        "val": Subset(Camera(transform), [20, 21]),
    }
    network = small_network(3)
    assert train(data, network, tmp_path, **FAST)["val"]["top1"] == 1
    assert network.classes == ["top", "next", "unused"]


def test_an_audio_sensors_frames_may_vary_in_length(tmp_path):
    sounds = [(x.reshape(len(x), 1, 60), y) for x, y in recordings(16, steps=(3, 5, 4))]
    assert train({"train": sounds}, Stepped(), tmp_path, **FAST)["train"]["top1"] == 1


def test_names_go_with_the_labels_that_a_target_transform_replaces(tmp_path):
    network, data = small_network(), Camera(framed(n_time_bins=3), lambda label: 1 - label)
    train({"train": data}, network, tmp_path, **FAST | {"epochs": 1})
    assert network.classes == ["0", "1"]


@pytest.mark.parametrize("dtype", [bool, np.uint8, np.uint16, np.int64, np.float16, np.float64])
def test_counts_of_any_dtype_give_the_same_run(dtype, tmp_path):
    pairs = recordings(8, dtype=bool)
    frames, labels = (torch.tensor(np.array(part)) for part in zip(*pairs, strict=True))
    for name, data in (("tensors", TensorDataset(frames.float(), labels)), ("list", pairs)):
        data = [(x.astype(dtype), y) for x, y in data] if name == "list" else data
        train({"train": data}, Stepped().apply(constant), tmp_path / name, **QUIET, epochs=1)
    assert_same_weights(tmp_path / "tensors", tmp_path / "list")


def constant(module):
    for values in module.parameters(recurse=False):
        values.data = torch.linspace(-0.3, 0.4, values.numel()).view_as(values)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        ({"train": Camera()}, r"raw events.*transform=tonic\.transforms\.ToFrame"),
        ({"train": [(x, "cat") for x, _ in DATA["train"]]}, "not 'cat'.*target_transform"),
        ({"train": [(x, 0.5) for x, _ in DATA["train"]]}, "not 0.5"),
        ({"train": [(x, y - 1) for x, y in DATA["train"]]}, "the label -1"),
        ({"train": [x for x, _ in DATA["train"]]}, "not a pair"),
        ({"train": DATA["train"][::2]}, "the one class '0'"),
        (DATA | {"val": recordings(3, classes=3)}, "validation class 2"),
        ({"train": iter(DATA["train"])}, "with a length"),
        ({"train": DATA["train"], "test": DATA["val"]}, "not .'train', 'test'."),
        ({"train": []}, "is empty"),
    ],
)
def test_data_that_cannot_be_learnt_is_refused(data, cause, tmp_path):
    with pytest.raises(ValueError, match=cause):
        train(data, small_network(), tmp_path, **FAST)


def test_a_loss_gets_the_logits_of_every_time_step(tmp_path):
    shapes, rate_loss = set(), snn_functional.ce_rate_loss()

    def loss(logits, labels):
        shapes.add((*logits.shape, *labels.shape))
        return rate_loss(logits, labels)

    assert train(DATA, small_network(), tmp_path / "a", loss=loss, **FAST)["val"]["top1"] == 1
    assert shapes == {(4, 8, 2, 8)}
    counting = snn_functional.mse_count_loss(0.8, 0.2)
    train(DATA, small_network(), tmp_path / "b", loss=counting, **FAST)
    assert "correct_rate=0.8" in stored(tmp_path / "b")["settings"]["loss"]


def test_tet_is_the_papers():
    logits, labels = torch.randn(3, 4, 5), torch.tensor([0, 4, 2, 2])
    each = sum(functional.cross_entropy(one, labels) for one in logits) / 3
    expected = 0.999 * each + 0.001 * functional.mse_loss(logits, torch.ones(3, 4, 5))
    torch.testing.assert_close(tet_loss(logits, labels), expected)


@pytest.mark.parametrize("kind", ["mixup", "cutmix"])
@pytest.mark.parametrize("seed", range(4))
def test_mixed_labels_weigh_as_the_mixed_frames_do(kind, seed):
    recipe, labels = Recipe(label_smoothing=0, **{kind: 1.0}), torch.arange(3)
    frames = torch.eye(3, dtype=torch.uint8)[:, None, :, None, None].repeat(1, 2, 1, 9, 7)
    before = frames.clone()
    shares = mix(frames, recipe, np.random.default_rng(seed))[0].float().mean((1, 3, 4))
    assert 0.4 < shares[0, 0] < 1
    network = Classifier(MultiStep(nn.Flatten(), nn.Linear(189, 3)))
    batch = Batch(frames, labels, None, [])
    loss, logits, _ = Objective(recipe)(network, batch, torch.no_grad(), seed)
    torch.testing.assert_close(loss, functional.cross_entropy(logits, shares))
    assert torch.equal(frames, before)


def test_a_datasets_own_randomness_follows_the_seed_the_epoch_and_the_row():
    dataset = Camera(framed(tonic.transforms.DropEvent(0.5), n_time_bins=2))
    state = np.random.get_state()[1].copy()
    samples = [Inputs(dataset, np.arange(3), epoch=epoch)[2][0] for epoch in (0, 0, 1)]
    assert torch.equal(*samples[:2])
    assert not torch.equal(*samples[1:])
    assert np.array_equal(state, np.random.get_state()[1])


def test_a_network_that_learnt_through_tonics_cache_takes_the_datasets_names(tmp_path):
    class Named(list):
        classes = ("0 - zero", "1 - one")

    data, network = Named(recordings(8, dtype=">i2")), small_network()
    splits = {"train": tonic.MemoryCachedDataset(data), "val": data}
    last = train(splits, network, tmp_path, **QUIET, epochs=1)
    result = evaluate(network, data, **QUIET)
    assert (result["classes"], result["loss"]) == (list(data.classes), last["val"]["loss"])


def test_training_and_validation_break_a_tie_in_the_same_way(tmp_path):
    silent = MultiStep(nn.Flatten(), nn.Linear(60, 20), snntorch.Leaky(0.9, threshold=1e6))
    data = recordings(8)
    last = train({"train": data, "val": data}, silent, tmp_path, **QUIET, epochs=1)
    assert last["train"] == pytest.approx(last["val"])


def test_predict_takes_an_audio_sensors_frames_and_forgets_a_replaced_heads_names(tmp_path):
    class Named(list):
        classes = ("yes", "no")

    data = Named((frames[:, :1, label], label) for frames, label in recordings(4))
    network = MultiStep(nn.Flatten(), nn.Linear(5, 2))
    train(data, network, tmp_path, **QUIET, epochs=1)
    batch = torch.tensor(np.stack([frames for frames, _ in data]))
    expected = [data.classes[label] for label in network(batch).mean(1).argmax(1)]
    for source, count in ((data, 4), (batch, 4), (batch[0], 1)):
        assert [one["classes"][0] for one in predict(network, source, **QUIET)] == expected[:count]
    network[1] = nn.Linear(5, 3)
    assert sorted(predict(network, batch, **QUIET)[0]["classes"]) == ["0", "1", "2"]
    assert evaluate(network, list(data), **QUIET)["classes"] == ["0", "1", "2"]


def test_pretrained_needs_a_resnet_that_has_a_name(tmp_path):
    network = create_model("lif_resnet18", 2)
    del network.config  # as one that is built from the classes has none
    with pytest.raises(ValueError, match="pretrained is for the ResNets of create_model"):
        train(DATA, network, tmp_path, pretrained="imagenet", **QUIET)
