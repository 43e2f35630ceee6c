"""Recipes, single updates, and what a run does to torch."""

import copy
import itertools
import pickle
import sys
from dataclasses import replace

import pytest
import torch
from torch import nn
from training_fixtures import QUIET, recordings, small_network

from snn_models import LIF, Fire, MultiStep, Recipe, train
from snn_models.layers.convolutions import StepConv
from snn_models.training.data.loading import Batch
from snn_models.training.learner import Learner
from snn_models.training.network.classifier import Classifier
from snn_models.training.objective import Objective
from snn_models.training.process.hardware import Hardware
from snn_models.training.settings.defaults import chosen_settings

CPU = Hardware(torch.device("cpu"))


@pytest.mark.parametrize("name", ["epochs", "batch_size", "accumulate", "train_steps"])
@pytest.mark.parametrize("value", [0, 2.5, "2"])
def test_a_recipe_names_a_count_that_is_wrong(name, value):
    with pytest.raises(ValueError, match=f"{name} must be a whole number"):
        Recipe(**{name: value})


def test_a_recipe_knows_what_was_chosen_even_where_that_is_the_default():
    recipe = Recipe(5, lr=Recipe().lr)
    for same in (recipe, copy.deepcopy(recipe), pickle.loads(pickle.dumps(recipe))):
        assert same.given() == {"epochs": 5, "lr": 1.5e-3}
    assert not {"augment", "fit_norms"} & replace(recipe, epochs=2).given().keys()


def test_learning_rates():
    paper, cnn = (Recipe(**chosen_settings("paper", {}, kind)) for kind in ("lif", "3d"))
    assert [paper.learning_rate(n, 10) for n in (0, 149, 150)] == pytest.approx([0.03, 0.03, 0.009])
    assert [cnn.learning_rate(n, 10) for n in (99, 100, 200)] == pytest.approx([3e-2, 3e-3, 3e-4])
    assert (paper.optimizer, paper.epochs, paper.batch_size, paper.augment) == ("adam", 25, 22, ())
    for schedule, falling in (("linear", [6, 4, 2]), ("cosine", [6, 4.5, 1.5])):
        ours = Recipe(epochs=1, lr=6, warmup=0.4, schedule=schedule)
        assert [ours.learning_rate(n, 5) for n in range(5)] == pytest.approx([2, 4, *falling])


def learner_of(model, dtype=torch.float32, **settings):
    return Learner(Classifier(model), Objective(Recipe(**settings)), CPU, dtype)


def batches(shape):
    frames = torch.linspace(-1, 1, torch.Size(shape).numel()).view(shape)
    while True:
        yield Batch(frames, torch.arange(len(frames)) % 2, None, [])


def test_sgd_has_no_momentum_from_an_update_that_float16_skips(monkeypatch):
    unset = lambda like, **options: torch.full_like(like, torch.nan, **options)  # noqa: E731
    monkeypatch.setattr(torch, "empty_like", unset)
    model = nn.Sequential(nn.Flatten(), nn.Linear(6, 2))
    learner, before = learner_of(model, torch.float16, optimizer="sgd"), model[1].weight.clone()
    learner.scaler = torch.amp.GradScaler("cpu", 2.0**40, backoff_factor=2.0**-36)
    learner.update(batches((4, 2, 3)), 0.1)
    assert torch.equal(model[1].weight, before)
    learner.update(batches((4, 2, 3)), 0.1)
    assert learner.is_finite()
    assert not torch.equal(model[1].weight, before)


@pytest.mark.parametrize("optimizer", ["adamw", "sgd"])
def test_a_run_goes_on_with_weights_in_another_layout_as_on_another_device(optimizer):
    first = learner_of(small_network(), optimizer=optimizer)
    first.update(batches((4, 3, 2, 6, 5)), 0.1)
    moved = small_network().to(memory_format=torch.channels_last)
    moved.load_state_dict(first.model.state_dict())
    second = learner_of(moved, optimizer=optimizer)
    second.restore(copy.deepcopy(first.state()))
    for learner in (first, second):
        learner.update(batches((4, 3, 2, 6, 5)), 0.1)
    torch.testing.assert_close(first.model[0].weight, moved[0].weight, rtol=1e-3, atol=1e-4)


class Viewing(nn.Conv2d):
    def forward(self, images):
        return super().forward(images).view(len(images), -1).unflatten(1, images.shape[1:])


class Gated(nn.Module):
    def __init__(self):
        super().__init__()
        self.gate = nn.Sequential(nn.Conv2d(4, 4, 3, padding=1))

    def forward(self, images):
        return images * self.gate(images).view(len(images), -1).mean(1)[:, None, None, None]


def test_on_a_gpu_only_weights_that_we_apply_change_their_layout():
    own = [Viewing(4, 4, 3, padding=1), Gated()]
    ours = [nn.Sequential(nn.Conv2d(2, 4, 3)), MultiStep(StepConv(4, 4, 3), Fire(LIF()))]
    model = MultiStep(*ours, *own)
    Learner(Classifier(model), Objective(Recipe()), Hardware(torch.device("cuda")), torch.float32)
    moved = [name for name, weight in model.named_parameters() if not weight.is_contiguous()]
    assert moved == ["0.0.weight", "1.0.weight"]
    model(torch.ones(2, 3, 2, 6, 5))


def test_a_log_gets_no_cursor_codes_and_no_bar_for_each_update(tmp_path, monkeypatch, capsys):
    monkeypatch.delitem(sys.modules, "ipykernel", raising=False)
    clock = itertools.count(0, 0.2)
    monkeypatch.setattr("tqdm.std.time", lambda: next(clock))
    data = {"train": recordings(40), "val": recordings(4)}
    train(data, small_network(), tmp_path, device="cpu", epochs=1, batch_size=2)
    printed, log = capsys.readouterr()
    assert "epoch 1: train" in printed
    assert "\x1b" not in log
    assert log.count("training") == 3  # at the start, after the epoch's line, and at the end


def test_an_update_never_waits_for_a_value():
    """A tensor's value reaches Python through this one operation, at which a GPU's queue drains."""
    learner = learner_of(nn.Sequential(nn.Flatten(), nn.Linear(6, 2)), mixup=1, accumulate=2)
    learner.update(batches((4, 2, 3)), 0.1)
    learner.optimizer.step = lambda: None  # on a CPU, its kernel reads the count of updates
    with torch.profiler.profile() as profile:
        learner.update(batches((4, 2, 3)), 0.1)
    assert not {"aten::item", "aten::nonzero"} & {event.name for event in profile.events()}


def test_float32_is_not_tf32_and_torch_is_left_as_it_was(tmp_path):
    def settings():
        return torch.backends.cudnn.allow_tf32, torch.get_float32_matmul_precision()

    network, seen = small_network(), set()
    network.register_forward_hook(lambda *_: seen.add(settings()))
    torch.set_float32_matmul_precision("high")
    try:
        state = torch.get_rng_state()
        train({"train": recordings(4), "val": recordings(2)}, network, tmp_path, **QUIET, epochs=1)
        assert (seen, settings()) == ({(False, "highest")}, (True, "high"))
        assert torch.equal(state, torch.get_rng_state())
        assert torch.backends.cudnn.enabled
    finally:
        torch.set_float32_matmul_precision("highest")
