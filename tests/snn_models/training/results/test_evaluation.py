import csv
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import snntorch
import torch
from data_fixtures import QUIETLY, picture, write_files, write_pictures
from sklearn.metrics import confusion_matrix
from torch import nn
from torch.nn import functional

import snn_models
from snn_models import LIAF, LIF, MultiStep, create_model, evaluate, load_checkpoint, predict, train
from snn_models.commands import main
from tonic_esimagenet import ODG, ESImageNet, ODGDataset, PictureFolder, convert, imagenet_ids

ON_CPU = {"device": "cpu", "progress": False}
CLASSES = ["=1+1", "a$^$", "cat"]
SETTINGS = {"size": [20, 16], "threshold": 0.3}


class Tutorial(nn.Module):
    """A network as snnTorch's tutorials write it."""

    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.hidden, self.dropout, self.out = nn.Linear(24, 16), nn.Dropout(), nn.Linear(16, 7)
        self.neuron = snntorch.Leaky(0.9, threshold=0.5)
        self.double()

    def spikes(self, frames):
        membrane, spikes = self.neuron.reset_mem(), []
        for frame in frames.unbind(1):
            spike, membrane = self.neuron(self.hidden(frame.flatten(1)), membrane)
            spikes.append(spike.double())
        return torch.stack(spikes, 1)

    def forward(self, frames):
        return self.out(self.dropout(self.spikes(frames)))


def recordings(count=41):
    """Counts, in one to five time steps."""
    rng = np.random.default_rng(0)
    shapes = [(5 - n % 5, 2, 3, 4) for n in range(count)]
    return [(rng.poisson(1, shape).astype(np.int16), n % 6) for n, shape in enumerate(shapes)]


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    counts = {"train": 6, "val": 11}
    names = [f"{split}/{CLASSES[n % 3]}/{n}.png" for split in counts for n in range(counts[split])]
    return write_pictures(tmp_path_factory.mktemp("photos"), names)


@pytest.fixture(scope="module")
def run(photos, tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    train(photos, "lif_resnet18", folder, odg=SETTINGS, epochs=1, batch_size=2, **ON_CPU)
    return folder


@pytest.mark.parametrize("batch_size", [1, 16])
def test_every_result_equals_a_loop_over_single_samples(batch_size):
    model, data = Tutorial(), recordings()
    result = evaluate(model, data, batch_size=batch_size, addition_pj=2, **ON_CPU)
    assert model.training
    assert json.loads(json.dumps(result, allow_nan=False)) == result
    with torch.no_grad():
        spikes = [model.spikes(torch.tensor(frames[None]).double())[0] for frames, _ in data]
        steps = [model.out(one) for one in spikes]
    logits, labels = torch.stack([one.mean(0) for one in steps]), np.arange(41) % 6
    answers = logits.argmax(1).numpy()
    assert (result["labels"], result["predictions"]) == (labels.tolist(), answers.tolist())
    assert result["probabilities"] == pytest.approx(logits.softmax(1).amax(1).tolist(), abs=1e-6)
    assert result["loss"] == pytest.approx(functional.cross_entropy(logits, torch.tensor(labels)))
    assert result["top1"] == (answers == labels).mean()
    assert result["top5"] == (logits.topk(5).indices.numpy() == labels[:, None]).any(1).mean()
    assert result["standard_error"]["top1"] == pytest.approx((answers == labels).std() / 41**0.5)
    matrix = confusion_matrix(labels, answers, labels=range(7))
    assert result["confusion"] == [[*cell, matrix[*cell]] for cell in np.argwhere(matrix).tolist()]
    assert result["class_accuracy"] == [*(matrix.diagonal()[:6] / matrix.sum(1)[:6]), None]
    early = [[int(one[:t].mean(0).argmax()) for one in steps] for t in range(1, 6)]
    assert result["accuracy_by_time_steps"] == (early == labels).mean(1).tolist()
    assert result["firing_rates"] == {"neuron": pytest.approx(float(torch.cat(spikes).mean()))}
    layers = {layer["name"]: layer for layer in result["cost"]["layers"]}
    assert layers["out"]["energy"] == pytest.approx(float(torch.cat(spikes).sum()) * 7 / 41 * 2e-12)


def test_firing_rates_are_of_every_sample():
    data = [(np.full((2, 3), 9.0 * (n == 1), np.float32), 0) for n in range(100)]
    result = evaluate(MultiStep(LIF()), data, **ON_CPU)
    assert list(result["firing_rates"].values()) == [pytest.approx(0.01)]
    (axes,) = snn_models.plot_firing_rates(result).axes
    assert [label.get_text() for label in axes.get_yticklabels()] == ["layer 0"]


def test_equal_logits_go_to_the_first_class_and_others_are_refused():
    silent = [(np.zeros((2, 8), np.float32), label) for label in range(8)]
    result = evaluate(nn.Identity(), silent, **ON_CPU)
    assert (result["top1"], result["top5"], result["predictions"]) == (1 / 8, 5 / 8, [0] * 8)
    for label in (-1, 8):
        with pytest.raises(ValueError, match=f"sample 8 has the label {label}, but the classes"):
            evaluate(nn.Identity(), [*silent, (silent[0][0], label)], **ON_CPU)
    with pytest.raises(FloatingPointError, match="sample 8"):
        evaluate(nn.Identity(), [*silent, (silent[0][0] * np.nan, 0)], **ON_CPU)
    for wrong in ({"batch_size": 0}, {"addition_pj": -1}):
        with pytest.raises(ValueError, match=next(iter(wrong))):
            evaluate(nn.Identity(), silent, **wrong, **ON_CPU)


def test_it_runs_in_float32_within_the_batch_size_and_leaves_torch_as_it_was():
    model, seen = nn.Linear(3, 2), set()
    data = [(np.ones((4, 3), np.float32), 0)] * 9
    model.register_forward_hook(
        lambda _, __, y: None if y.requires_grad else seen.add((len(y), y.dtype))
    )
    state = torch.get_rng_state()
    with torch.autocast("cpu"):
        evaluate(model, data, batch_size=4, **ON_CPU)
        assert torch.is_autocast_enabled("cpu")
    assert seen == {(1, torch.float32), (4, torch.float32)}
    assert torch.is_grad_enabled()
    assert torch.equal(torch.get_rng_state(), state)


def test_classes_are_matched_by_name(run, photos, tmp_path):
    whole = evaluate(run, photos, **ON_CPU)
    assert (whole["classes"], whole["split"], whole["samples"]) == (CLASSES, "val", 11)
    some = ODGDataset(PictureFolder(photos, False, classes=["cat", "=1+1"]), ODG(**SETTINGS))
    assert evaluate(load_checkpoint(run), some, **ON_CPU)["class_samples"] == [4, 0, 3]
    with pytest.raises(ValueError, match=r"made with threshold 0\.18, not threshold 0\.3"):
        evaluate(run, ODGDataset(PictureFolder(photos), ODG((20, 16))), **ON_CPU)
    nameless = nn.Sequential(nn.Flatten(), nn.Linear(8 * 2 * 8 * 8, 1000))
    with pytest.raises(ValueError, match="3 classes, and the network 1000 without names"):
        evaluate(nameless, photos, odg={"size": 8}, **ON_CPU)
    write_pictures(tmp_path, [f"{imagenet_ids()[label]}/1.png" for label in (1, 999)])
    result = evaluate(nameless, tmp_path, odg={"size": 8}, **ON_CPU)
    assert (result["labels"], result["classes"][1]) == ([1, 999], "goldfish")
    assert result["accuracy_by_time_steps"] == []
    assert len(json.dumps(result)) < 50_000


def test_the_command_writes_tables_and_figures(run, photos, tmp_path, capsys):
    files = [f"--out={tmp_path}", f"--plot={tmp_path / 'all.pdf'}"]
    assert main(["evaluate", str(run), str(photos), "--device=cpu", *files]) == 0
    assert capsys.readouterr().out.startswith("11 validation samples: top-1 ")
    result = json.loads((tmp_path / "result.json").read_text())
    with (tmp_path / "predictions.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert [int(row["prediction"]) for row in rows] == result["predictions"]
    assert [Path(row["sample"]).parent.name for row in rows] == [
        CLASSES[label] for label in result["labels"]
    ]
    assert rows[0]["class"] == "'=1+1"
    figures = [path.read_bytes() for path in tmp_path.glob("*.pdf")]
    assert [b"/FontFile2" in pdf and b"/Type3" not in pdf for pdf in figures] == [True] * 7
    with pytest.raises(SystemExit):
        main(["evaluate", str(run), str(photos), f"--plot={tmp_path / 'no' / 'all.pdf'}"])


def test_the_cost_of_a_run_needs_no_name(run, photos, capsys):
    def cost(*arguments):
        assert main(["cost", *map(str, arguments), "--json"]) == 0
        return json.loads(capsys.readouterr().out)

    assert cost("--run", run, "--data", photos) == evaluate(run, photos, **ON_CPU)["cost"]
    assert cost("--run", run)["layers"][0] == cost("lif_resnet18", "--size=20x16")["layers"][0]
    few = cost("--run", run, "--data", photos, "--samples=2", "--multiplication-pj=0")
    assert few["energy"] == pytest.approx(few["additions"] * 1.273e-12)
    assert main(["cost", "--run", str(run), "--data", str(photos), "--samples=2"]) == 0
    assert "the mean over 2 of 11 samples" in capsys.readouterr().out
    for wrong in ([], ["liaf_resnet18", "--run", str(run)], ["lif_resnet18", "--addition-pj=-1"]):
        assert main(["cost", *wrong]) == 1


def test_predict_uses_the_runs_own_settings_for_any_source(run, photos, tmp_path):
    file = photos / "val" / "cat" / "2.png"
    convert(photos, tmp_path / "events", ODG(**SETTINGS), **QUIETLY)
    dataset = ESImageNet(tmp_path / "events", False)
    frames = ODG(**SETTINGS, output="frames")(picture(8))
    with torch.no_grad():
        shares, labels = load_checkpoint(run)(torch.tensor(frames[None]))[0].softmax(0).sort()
    for source in (file, [str(file)], picture(8), frames, ODG(**SETTINGS)(picture(8))):
        (result,) = predict(run, source, **ON_CPU)
        assert result["classes"] == [CLASSES[label] for label in labels.flip(0)]
        assert result["probabilities"] == pytest.approx(shares.flip(0).tolist())
        assert result["events"] == frames.sum()
    expected = evaluate(run, photos, **ON_CPU)["probabilities"]
    for source in (photos / "val", dataset, torch.utils.data.Subset(dataset, range(11))):
        found = [result["probabilities"] for result in predict(run, source, top=1, **ON_CPU)]
        assert sorted(np.ravel(found)) == pytest.approx(sorted(expected), abs=1e-5)
    convert(photos, tmp_path / "other", ODG((20, 16)), **QUIETLY)
    for source in (tmp_path / "other", next((tmp_path / "other").rglob("*.npz"))):
        with pytest.raises(ValueError, match="threshold"):
            predict(run, source, **ON_CPU)
    with pytest.raises(ValueError, match="learnt from"):
        predict(run, frames[..., :9], **ON_CPU)
    with pytest.raises(ValueError, match="threshold"):
        predict(run, file, odg={"threshold": 0.1}, **ON_CPU)


def test_predict_takes_recordings_but_guesses_no_odg():
    model, data = Tutorial(), recordings(7)
    answers = [int(result["classes"][0]) for result in predict(model, data, **ON_CPU)]
    assert answers == evaluate(model, data, **ON_CPU)["predictions"]
    with pytest.raises(ValueError, match="did not learn from pictures"):
        predict(model, picture(0), **ON_CPU)


def test_the_predict_command_names_what_it_leaves_out(run, tmp_path, capsys):
    write_files(write_pictures(tmp_path / "new", ["b.png"]), {"a.jpg": "no picture"})
    picture(0).point(lambda _: 9).save(tmp_path / "new" / "flat.png")
    command = ["predict", str(run), str(tmp_path / "new"), "--device=cpu"]
    assert main([*command, f"--plot={tmp_path / 'top.png'}"]) == 1
    out, err = capsys.readouterr()
    assert "a.jpg" in err
    assert (len(out.splitlines()), out.count("flat.png (no events)"), out.count("%  cat")) == (
        8,
        1,
        2,
    )
    assert main([*command, "--json", "--top=1"]) == 1
    assert [len(result["classes"]) for result in json.loads(capsys.readouterr().out)] == [1, 1]
    with pytest.raises(ValueError, match=r"a\.jpg"):
        predict(run, tmp_path / "new", **ON_CPU)


def drawn_spikes(axes):
    return sorted(
        (round(x + 0.4) - 1, round(y)) for (x, y), _ in axes.collections[0].get_segments()
    )


def test_the_raster_shows_the_true_spikes():
    model, frames = Tutorial(), recordings()[0][0]
    spikes = model.spikes(torch.tensor(frames[None]).double())[0]
    events, layer = snn_models.plot_spikes(model, frames).axes
    assert drawn_spikes(events) == list(zip(*frames.reshape(5, -1).nonzero(), strict=True))
    assert drawn_spikes(layer) == list(map(tuple, spikes.nonzero().tolist()))
    currents = np.array([[0.4, -1], [0.4, 0.6], [0.1, 0.1]], np.float32)
    for neuron in (LIF(), LIAF()):
        raster = snn_models.plot_spikes(MultiStep(neuron), currents)
        assert drawn_spikes(raster.axes[1]) == [(1, 0)]
    with pytest.raises(ValueError, match="no spiking neurons"):
        snn_models.plot_spikes(create_model("resnet18_3d", 2), np.zeros((1, 2, 8, 8)))


@pytest.mark.parametrize(("classes", "time_steps"), [(2, 1), (1000, 100)])
def test_figures_stay_within_their_page(classes, time_steps):
    rng = np.random.default_rng(0)
    data = [(rng.random((time_steps, 4), np.float32), n % classes) for n in range(60)]
    result = evaluate(MultiStep(LIF(), nn.Linear(4, classes)), data, **ON_CPU)
    names = ("evaluation", "confusion", "class_accuracy", "time_steps", "firing_rates", "cost")
    for name in names:
        figure = getattr(snn_models, f"plot_{name}")(result)
        figure.draw_without_rendering()
        drawn, page = figure.get_tightbbox(), figure.bbox_inches.padded(0.01)
        assert page.contains(*drawn.p0) and page.contains(*drawn.p1), name


def test_three_processes_give_every_sample_once_and_in_order(tmp_path):
    """One gets long samples, one short ones, and one no batch at all."""
    command = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=3"]
    command += ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    tests = str(Path(__file__).parents[3])
    extra = {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}
    extra["PYTHONPATH"] = os.pathsep.join([tests, os.environ.get("PYTHONPATH", tests)])
    done = subprocess.run(
        [*command, __file__, tmp_path], env=os.environ | extra, capture_output=True, timeout=300
    )
    assert done.returncode == 0, done.stderr.decode()
    alone = evaluate(Tutorial(), recordings(10), batch_size=7, **ON_CPU)
    for rank in range(3):
        together = json.loads((tmp_path / f"{rank}.json").read_text())
        assert together["cost"]["energy"] == pytest.approx(alone["cost"]["energy"])
        assert together | {"cost": None} == alone | {"cost": None}


if __name__ == "__main__":
    shared = evaluate(Tutorial(), recordings(10), batch_size=7, **ON_CPU)
    Path(sys.argv[1], f"{os.environ['RANK']}.json").write_text(json.dumps(shared))
