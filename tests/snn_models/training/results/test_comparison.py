import csv
import io
import json
import shutil
import statistics

import pytest
import torch

from snn_models import compare, plot_learning_curves
from snn_models.commands import main


def write_run(folder, top1s, seed=0, split="val", **settings):
    """A checkpoint as the first release writes it, less the weights."""
    scores = [{"top1": top1, "top5": 1.0, "loss": 1 - top1, "samples": 10} for top1 in top1s]
    history = [{"epoch": n, "train": s, split: s} for n, s in enumerate(scores, 1)]
    content = {part: {} for part in ("weights", "optimizer", "scaler")} | {
        "format": "snn-models checkpoint",
        "version": 1,
        "model": {"name": "lif_resnet18", "num_classes": 2},
        "data": {"odg": {"size": None}, "class_ids": ["a", "b"], "reconstruction": None},
        "settings": {"epochs": 2, "lr": 0.1, "seed": seed} | settings,
        "progress": {"history": history},
    }
    folder.mkdir(parents=True)
    torch.save(content, folder / "checkpoint.pt")
    return folder


def test_runs_that_differ_only_in_seed_give_a_mean_and_sd(tmp_path, capsys):
    top1s = [0.5, 0.6, 0.9]
    runs = [write_run(tmp_path / f"lif18-seed{n}", [0.95, top], n) for n, top in enumerate(top1s)]
    runs.append(shutil.copytree(runs[0], tmp_path / "backup"))
    runs.append(write_run(tmp_path / "fast", [0.1, 0.2], lr=0.5))
    runs.append(write_run(tmp_path / "unfinished", [0.3], seed=7))
    files = [
        f"--{kind}={tmp_path / name}" for kind, name in (("plot", "a.pdf"), ("latex", "a.tex"))
    ]
    assert main(["compare", *map(str, runs), "--json", *files]) == 0
    seeds, fast, unfinished = json.loads(capsys.readouterr().out)
    assert (seeds["name"], seeds["runs"], seeds["settings"]) == ("lif18", 3, {"lr": 0.1})
    assert seeds["top1"] == pytest.approx(statistics.mean(top1s))
    assert seeds["top1_sd"] == pytest.approx(statistics.stdev(top1s))
    assert (fast["top1"], fast["top1_sd"], unfinished["epochs"]) == (0.2, None, 1)
    assert r"lif18 & val & 3 & 2 & 66.7 $\pm$ 20.8" in (tmp_path / "a.tex").read_text()
    text = str(compare(runs))
    assert all(part in text for part in ("66.7 ± 20.8", "1 of 2", "lr 0.5"))
    training, validation = plot_learning_curves(compare(runs[:3])).axes[0].lines
    assert validation.get_ydata() == pytest.approx([0.95, 2 / 3])
    assert training.get_linestyle() == ":"


def test_a_student_without_labels_is_compared_by_its_agreement(tmp_path):
    comparison = compare(write_run(tmp_path / "student", [0.1, 0.2], split="agreement"))
    assert comparison.summary()[0]["split"] == "agreement"
    assert [line.get_linestyle() for line in plot_learning_curves(comparison).axes[0].lines] == [
        ":",
        "-",
    ]


def test_a_setting_that_an_earlier_version_lacked_is_no_difference(tmp_path):
    write_run(tmp_path / "old", [0.1])
    write_run(tmp_path / "new", [0.2], 1, freeze_norms=False)
    assert [row["runs"] for row in compare(tmp_path).summary()] == [2]


@pytest.mark.parametrize(
    ("folders", "names"),
    [
        ("lif/0 lif/1 sew/0 sew/1", ["lif", "sew"]),
        ("lif/seed10 lif/seed11 sew/seed10 sew/seed11", ["lif", "sew"]),
        ("n100_s0 n100_s1 n600_s0 n600_s1", ["n100", "n600"]),
        ("digits1 digits2 lr0.1-1 lr0.1-2", ["digits", "lr0.1"]),
        ("x/a y/b z/c z/d", ["x/a, y/b", "z/c, z/d"]),
    ],
)
def test_a_group_is_named_after_its_folders(tmp_path, folders, names):
    runs = [
        write_run(tmp_path / name, [0.1, 0.2], seed=n % 2, lr=n // 2)
        for n, name in enumerate(folders.split())
    ]
    assert [group.name for group in compare(runs).groups] == names
    assert [group.name for group in compare(tmp_path).groups] == names


def test_runs_of_one_seed_are_never_averaged_unasked(tmp_path):
    seeds = {"plain-0": 0, "plain-1": 1, "noisy-0": 0, "noisy-1": 1, "try1": 0, "try2": 0}
    runs = [
        write_run(tmp_path / name, [0.1, n / 10], seed)
        for n, (name, seed) in enumerate(seeds.items())
    ]
    assert [group.name for group in compare(runs).groups] == ["plain", "noisy", "try1", "try2"]
    assert compare({"tries": runs[4:]}).summary()[0]["top1"] == pytest.approx(0.45)


def test_names_stay_text(tmp_path):
    names = ["=1+1", ' @a,"b"\n', "-2", r"_50%_\x{$a^$}&#~", "[b]---<c>"]
    run = write_run(tmp_path / "run", [0.1, 0.2], split="train")
    comparison = compare(dict.fromkeys(names, run))
    rows = list(csv.DictReader(io.StringIO(comparison.csv())))
    assert [row["name"] for row in rows] == ["'=1+1", '\' @a,"b" ', "'-2", *names[3:]]
    assert (rows[0]["top1"], rows[0]["top1_sd"], rows[0]["split"]) == ("0.2", "", "train")
    escaped = r"\_50\%\_\textbackslash{}x\{\$a\textasciicircum{}\$\}\&\#\textasciitilde{} & train"
    assert escaped in comparison.latex()
    assert r"{[}b{]}-{}-{}-\textless{}c\textgreater{}" in comparison.latex()
    figure = plot_learning_curves(comparison)
    assert figure._repr_png_()
    assert figure.legends[0].get_texts()[3].get_text() == names[3].replace("$", r"\$")


def test_what_cannot_be_compared_is_named(tmp_path, capsys):
    short, long = write_run(tmp_path / "short", [0.1]), write_run(tmp_path / "long", [0.1, 0.2])
    with pytest.raises(ValueError, match="'both' needs runs with equally many epochs"):
        compare({"both": [short, long]})
    with pytest.raises(ValueError, match="no runs"):
        compare([])
    with pytest.raises(ValueError, match="new has not finished an epoch"):
        compare(write_run(tmp_path / "new", []))
    (tmp_path / "empty").mkdir()
    assert main(["compare", str(tmp_path / "empty")]) == 1
    assert "checkpoint.pt: No such file" in capsys.readouterr().err
