import json
import subprocess
import sys

import pytest
from data_fixtures import flip_bit, write_files, write_pictures, write_release

from tonic_esimagenet import ESImageNet, plots
from tonic_esimagenet.commands import main


def run(*arguments):
    command = [sys.executable, "-m", "tonic_esimagenet", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def imported_by(*arguments):
    code = (
        "import atexit, sys; atexit.register(lambda: print(*sys.modules))\n"
        "from tonic_esimagenet.commands import main; sys.exit(main(sys.argv[1:]))"
    )
    command = [sys.executable, "-c", code, *map(str, arguments)]
    return set(subprocess.run(command, capture_output=True, text=True, check=True).stdout.split())


def test_heavy_libraries_load_only_where_they_are_used(tmp_path):
    assert not imported_by("--help") & {"numpy", "numba", "requests"}
    source = write_pictures(tmp_path / "in", ["a/0.png"])
    assert not imported_by("convert", source, tmp_path / "out") & {"tonic", "torch", "pyarrow"}


def test_convert_takes_its_options(tmp_path, capsys):
    source = write_pictures(tmp_path / "in", ["a/0.png", "b/1.png"])
    options = ["--packed", "--size", "48x32", "--threshold", "0.1", "--path", "0,0 0,1 1,1"]
    assert main(["convert", str(source), str(tmp_path / "out"), *options]) == 0
    assert "2 train samples in 2 classes" in capsys.readouterr().out
    expected = {"size": [48, 32], "threshold": 0.1, "path": [[0, 0], [0, 1], [1, 1]]}
    assert ESImageNet(tmp_path / "out").odg.settings == expected


def test_an_unreadable_picture_fails_the_run_each_time(tmp_path, capsys):
    source = write_files(write_pictures(tmp_path / "in", ["a/0.png"]), {"a/\x1b[2J.jpg": "no"})
    for _ in range(2):
        assert main(["convert", str(source), str(tmp_path / "out")]) == 1
        printed = capsys.readouterr()
        assert r"a/\x1b[2J.jpg: not a picture" in printed.err
        assert "skipped 1: unreadable" in printed.out
    assert len(ESImageNet(tmp_path / "out")) == 1


def test_stats_marks_the_wanted_threshold(tmp_path, monkeypatch, capsys):
    source, figures = write_pictures(tmp_path / "in", ["a/0.png"]), []
    monkeypatch.setattr(plots, "save_figure", lambda figure, _: figures.append(figure))
    assert main(["stats", str(source), "--rate=1%", "--json", "--plot=unused.png"]) == 0
    wanted = json.loads(capsys.readouterr().out)["wanted"]["threshold"]
    [mark] = figures[0].axes[1].lines[-1].get_xdata()
    assert mark == wanted != 0.18


def test_pack_and_verify_in_several_processes(tmp_path):
    release = tmp_path / "release"
    write_release(release)
    (release / "vallabel.txt").write_text((release / "vallabel.txt").read_text() * 150)
    assert run("pack", release, tmp_path / "packed", "--workers", 2).returncode == 0
    assert main(["verify", str(tmp_path / "packed"), "--workers=1"]) == 0
    flip_bit(tmp_path / "packed/val-00000.arrow")
    result = run("verify", tmp_path / "packed", "--workers", 2)
    assert result.returncode == 1
    assert result.stdout.startswith("damaged: ")
    assert result.stdout.endswith("304 samples checked: 0 missing, 1 damaged\n")


@pytest.mark.parametrize("words", ["convert nowhere out", "pack nowhere out", "verify nowhere"])
def test_a_mistake_gets_one_line(tmp_path, monkeypatch, capsys, words):
    monkeypatch.chdir(tmp_path)
    assert main(words.split()) == 1
    [line] = capsys.readouterr().err.splitlines()
    assert "nowhere" in line
    assert not list(tmp_path.iterdir())
