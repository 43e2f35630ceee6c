"""Runs that start from ImageNet weights, from an earlier run, or with a teacher."""

from unittest.mock import patch

import huggingface_hub
import numpy as np
import pytest
import torch
from data_fixtures import write_pictures
from safetensors.torch import save_file
from torch import nn
from training_fixtures import (
    QUIET,
    assert_same_weights,
    recordings,
    small_network,
    stored,
    write_stripes,
)

from snn_models import Recipe, create_model, evaluate, load_checkpoint, train
from snn_models.commands import main
from snn_models.training import loop
from snn_models.training.network.trained import exported_form
from tonic_esimagenet import imagenet_ids

STILL = QUIET | {"epochs": 1, "lr": 1e-12}  # which leaves the weights where they start
SIZE = {"odg": {"size": 16}}
LABELS = [3, 999]


@pytest.fixture(scope="module")
def standard(tmp_path_factory):
    """A standard ResNet-18's weights, and their file."""
    torch.manual_seed(0)
    weights = create_model("resnet18_2d").state_dict() | {"conv1.weight": torch.randn(64, 3, 7, 7)}
    save_file(weights, path := tmp_path_factory.mktemp("weights") / "model.safetensors")
    return weights, path


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    names = [f"{imagenet_ids()[LABELS[n % 2]]}/{n}.png" for n in range(8)]
    return write_pictures(tmp_path_factory.mktemp("photos"), names)


def test_imagenet_weights_keep_their_rows_and_get_the_settings_that_suit_them(
    standard, photos, tmp_path, monkeypatch
):
    (weights, path), recipe = standard, Recipe(epochs=1, lr=1e-12, neuron={"spike_grad": "atan"})
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", lambda *_: path)
    train(photos, "lif_resnet18", tmp_path, pretrained="imagenet", recipe=recipe, **SIZE, **QUIET)
    model, settings = load_checkpoint(tmp_path), stored(tmp_path)["settings"]
    torch.testing.assert_close(model.fc.weight, weights["fc.weight"][LABELS])
    torch.testing.assert_close(model.conv1.weight[:, 1], weights["conv1.weight"].sum(1))
    assert model.layer1[0].bn2.weight.mean().item() == pytest.approx(0.5)
    assert settings["neuron"] == {"beta": 0.3, "spike_grad": "atan"}
    assert (settings["augment"], settings["zoom_area"]) == (("flip", "zoom"), 0.3)
    assert model.classes[1].startswith("toilet")


def test_a_failed_download_gets_one_line_with_the_remedy(photos, tmp_path, monkeypatch, capsys):
    def fail(*_):
        raise RuntimeError("Cannot send a request,\nas the client has been closed.")

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", fail)
    options = ["--model=resnet18_2d", "--pretrained=imagenet", "--size=16"]
    assert main(["train", str(photos), "--out", str(tmp_path), *options]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert "resnet18.a1_in1k/resolve/main/model.safetensors, and give its path" in line


def test_our_own_weights_keep_their_head_decays_and_norms(tmp_path):
    weights = create_model("lif_resnet18", 2, beta=0.9).state_dict()
    torch.save(weights, path := tmp_path / "own.pt")
    torch.testing.assert_close(
        create_model("lif_resnet18", 2, pretrained=path).state_dict(), weights
    )
    train({"train": recordings(4)}, "lif_resnet18", tmp_path / "run", pretrained=path, **STILL)
    for name, values in load_checkpoint(tmp_path / "run").named_parameters():
        torch.testing.assert_close(values, weights[name])


def test_a_run_is_trained_further_with_its_own_network_and_input(tmp_path):
    data, first = write_stripes(tmp_path / "data", (4, 2)), tmp_path / "first"
    command = ["train", str(data), "--epochs=1", "--device=cpu"]
    options = ["--model=liaf_resnet18", "--size=16", "--neuron=negative_slope=0.5,beta=0.25"]
    assert main([*command, f"--out={first}", "--threshold=0.1", "--loss=tet", *options]) == 0
    more = [f"--out={tmp_path}/more", f"--init={first}", "--lr=1e-12", "--neuron=threshold=2"]
    assert main([*command, *more]) == 0
    old, new = load_checkpoint(first), load_checkpoint(tmp_path / "more")
    torch.testing.assert_close(dict(new.named_parameters()), dict(old.named_parameters()))
    assert (new.odg, new.act1.neuron.negative_slope) == (old.odg, 0.5)
    assert (old.act1.neuron.threshold, new.act1.neuron.threshold) == (0.5, 2)


class Named(list):
    def __init__(self, *classes):
        super().__init__(recordings(8, classes=len(classes)))
        self.classes = classes


@pytest.mark.parametrize("exported", [False, True])
def test_a_head_is_kept_for_its_own_classes_alone(exported, tmp_path):
    old, source = small_network(3), tmp_path / "old"
    train({"train": Named("a", "b", "c")}, old, source, **QUIET, epochs=1)
    if exported:
        tensors, metadata = exported_form(old)
        save_file(tensors, source := tmp_path / "old.safetensors", metadata)
        assert load_checkpoint(source, small_network(3)).trained_on == old.trained_on
    for classes, rows in (("abc", [0, 1, 2]), ("ca", [2, 0]), ("xyz", None), ("abcd", None)):
        new = small_network(len(classes), seed=1)
        head = new[6].weight.clone() if rows is None else old[6].weight[rows]
        train({"train": Named(*classes)}, new, tmp_path / classes, init=source, **STILL)
        torch.testing.assert_close((new[0].weight, new[6].weight), (old[0].weight, head))
    with pytest.raises(ValueError, match="no layer's weights fit"):
        train({"train": Named(*"ab")}, "lif_resnet18", tmp_path / "no", init=source, **STILL)


class Brightness(nn.Module):
    """A teacher of whether a picture's left or its right is brighter."""

    def forward(self, pictures):
        return 8 * pictures.unflatten(3, (2, -1)).mean((1, 2, 4))


def test_a_student_learns_its_teachers_view_of_each_crop_without_labels(tmp_path):
    from PIL import Image

    (folder := tmp_path / "flat").mkdir()
    for number in range(40):
        ramp = np.arange(16) // 4 * 80 if number % 3 else 240 - np.arange(16) // 4 * 80
        Image.fromarray(np.tile(ramp, (16, 1)).astype(np.uint8)).save(folder / f"{number}.png")
    options = QUIET | SIZE | {"epochs": 8, "lr": 0.03, "holdout": 0.25, "batch_size": 6}
    student, teacher = small_network(), Brightness()
    last = train(folder, student, tmp_path / "run", teacher=teacher, augment=["flip"], **options)
    assert (last["agreement"]["top1"], last["agreement"]["samples"]) == (1, 10)
    assert "val" not in last
    assert last["train"]["top1"] == 1  # so each mirrored crop had the verdict on its mirror image


@pytest.mark.parametrize("name", ["resnet18_2d", "liaf_resnet18"])
def test_a_student_of_imagenet_has_its_weights_and_classes_and_the_releases_geometry(
    name, standard, photos, tmp_path, monkeypatch
):
    (weights, path), shapes = standard, set()
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", lambda *_: path)
    flat, real = write_pictures(tmp_path / "flat", ["1.png", "2.png"]), loop.loader

    def loader(inputs, *arguments):
        shapes.add(tuple(tuple(part.shape) for part in inputs[0][::2]))
        return real(inputs, *arguments)

    monkeypatch.setattr(loop, "loader", loader)
    command = ["train", str(flat), f"--out={tmp_path}/run", f"--model={name}", "--teacher=imagenet"]
    assert main([*command, "--epochs=1", "--device=cpu"]) == 0
    assert shapes == {((1, 160, 160) if "2d" in name else (2, 2, 160, 160), (3, 160, 160))}
    model = load_checkpoint(tmp_path / "run")
    assert (model.class_ids, model.odg["size"]) == (list(imagenet_ids()), None)
    assert model.reconstruction == ("least-squares" if "2d" in name else None)
    assert torch.equal(model.fc.weight, weights["fc.weight"])
    for key, rate in (("layer1.0.conv1.weight", 3e-3), ("layer4.0.conv1.weight", 3e-4)):
        moved = (model.get_parameter(key) - weights[key]).abs().max().item()
        assert moved == pytest.approx(rate, rel=0.01)  # as Adam's first update does
    norms = {key: value for key, value in model.state_dict().items() if "running_" in key}
    kept = {key for key, value in norms.items() if torch.equal(value, weights[key])}
    assert kept == {key for key in norms if key.startswith(("layer2", "layer3", "layer4"))}
    assert not torch.equal(model.layer3[0].bn1.weight, weights["layer3.0.bn1.weight"])
    if "2d" in name:
        assert evaluate(tmp_path / "run", photos, **QUIET)["samples"] == 8


def test_with_labels_both_losses_count_whether_or_not_the_teacher_knows_the_classes(
    standard, photos, tmp_path
):
    others = write_stripes(tmp_path / "others", (4, 2))
    for number, data in enumerate((photos, others)):
        options = STILL | {"odg": {"size": 32}, "teacher": standard[1]}
        losses = [
            train(data, "resnet18_2d", tmp_path / f"{number}{value}", loss=loss, **options)
            for value in (0.0, 3.0)
            if (loss := lambda logits, _, value=value: logits.sum() * 0 + value)
        ]
        lesson, both = (line["train"]["loss"] for line in losses)
        assert lesson > 0.1
        assert both == pytest.approx(lesson + 3, rel=1e-4)
    with pytest.raises(ValueError, match="a teacher needs the pictures"):
        train({"train": recordings(4)}, small_network(), tmp_path, teacher=Brightness(), **STILL)


def test_logit_weight_scales_a_lesson_without_maps(tmp_path):
    flat = write_pictures(tmp_path / "flat", ["1.png", "2.png"])
    options = STILL | SIZE | {"teacher": Brightness()}
    once, thrice = (
        train(flat, small_network(), tmp_path / str(weight), logit_weight=weight, **options)
        for weight in (1, 3)
    )
    assert thrice["train"]["loss"] == pytest.approx(3 * once["train"]["loss"])
    assert once["train"]["loss"] > 0


def test_a_student_of_checkpoint_version_2_goes_on_as_it_began(standard, photos, tmp_path):
    options = QUIET | {"odg": {"size": 32}, "teacher": standard[1], "epochs": 2}
    as_then = {"freeze_norms": False, "logit_weight": 1.0}
    train(photos, "liaf_resnet18", tmp_path / "whole", **options, **as_then)
    with (
        patch.object(loop.Run, "_close_epoch", side_effect=KeyboardInterrupt),
        pytest.raises(KeyboardInterrupt),
    ):
        train(photos, "liaf_resnet18", tmp_path / "old", **options, **as_then)
    content = stored(tmp_path / "old") | {"version": 2}
    for name in as_then:
        del content["settings"][name]
        content["given"].remove(name)
    torch.save(content, tmp_path / "old" / "checkpoint.pt")
    train(photos, "liaf_resnet18", tmp_path / "old", **options)
    assert_same_weights(tmp_path / "old", tmp_path / "whole")


def test_a_student_is_taught_further_as_it_was_before(standard, photos, tmp_path):
    options = QUIET | {"odg": {"size": 32}, "teacher": standard[1], "epochs": 1}
    train(photos, "liaf_resnet18", tmp_path / "first", lr=0.002, **options)
    train(photos, None, tmp_path / "further", init=tmp_path / "first", train_steps=3, **options)
    first, further = (stored(tmp_path / name)["settings"] for name in ("first", "further"))
    differing = {key for key in first if first[key] != further[key]}
    assert differing == {"init", "starting_weights", "train_steps"}
    others = write_stripes(tmp_path / "others", (4, 2))  # whose new head must learn
    train(others, None, tmp_path / "other", init=tmp_path / "first", **options)
    assert stored(tmp_path / "other")["settings"]["stage_rates"] is None


def test_a_network_of_another_kind_keeps_its_own_neurons(tmp_path):
    data = write_pictures(tmp_path / "data", ["a/1.png", "b/1.png"])
    sew = create_model("sew_resnet18", 2)
    tensors, metadata = exported_form(sew)
    save_file(tensors, tmp_path / "sew.safetensors", metadata)
    train(data, "lif_resnet18", tmp_path / "run", init=tmp_path / "sew.safetensors", **STILL | SIZE)
    lif = load_checkpoint(tmp_path / "run")
    torch.testing.assert_close(lif.conv1.weight, sew.conv1.weight)
    assert lif.act1.neuron.threshold == 0.5
    assert lif.act1.neuron.beta.item() == pytest.approx(0.622, abs=1e-3)
