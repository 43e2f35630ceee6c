"""The manual's code, the examples and the demo, as a user would run them."""

import re
import runpy
import shlex
import sys
from pathlib import Path

import pytest
from data_fixtures import QUIETLY, write_pictures, write_release
from PIL import Image

import snn_models.commands
import tonic_esimagenet.commands
from tonic_esimagenet import ODG, analysis, convert, plots

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
COMMANDS = {"es-imagenet": tonic_esimagenet.commands.main, "snn-models": snn_models.commands.main}
BLOCK = re.compile(r"^```(python|sh)\n(.*?)^```", re.MULTILINE | re.DOTALL)

pytestmark = pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")


@pytest.fixture
def workplace(tmp_path, monkeypatch):
    counts = {"train": 6, "val": 3}
    names = [f"{split}/{'abc'[n % 3]}/{n}.png" for split in counts for n in range(counts[split])]
    write_pictures(tmp_path / "photos", names)
    write_release(tmp_path / "data")
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.mark.usefixtures("workplace")
@pytest.mark.parametrize(
    "page", [p for p in PAGES if BLOCK.search(p.read_text("utf-8"))], ids=lambda p: p.name
)
def test_the_code_of_a_page_runs(page):
    names = {}
    for language, code in BLOCK.findall(page.read_text("utf-8")):
        if language == "python":
            exec(compile(code, page.name, "exec"), names)
            continue
        for line in code.splitlines():
            program, *arguments = shlex.split(line, comments=True)
            if program != "make":
                assert COMMANDS[program](arguments) == 0, line


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]


def test_the_api_page_has_every_public_name():
    text = (ROOT / "docs" / "api.md").read_text("utf-8")
    for module in (tonic_esimagenet, analysis, plots, snn_models):
        for name in module.__all__:
            assert getattr(module, name) is not None
            assert f"`{name}" in text


def run_example(monkeypatch, name, *arguments):
    monkeypatch.setattr(sys, "argv", [name, *arguments])
    runpy.run_path(str(ROOT / "examples" / name), run_name="__main__")


@pytest.mark.usefixtures("workplace")
def test_the_snntorch_example_learns(monkeypatch, capsys):
    convert("photos", "events", ODG(56), **QUIETLY)
    run_example(monkeypatch, "snntorch_loop.py", "events", "--epochs=20")
    losses = [float(loss) for loss in re.findall(r"loss ([\d.]+)", capsys.readouterr().out)]
    assert losses[-1] < losses[0] / 2


@pytest.mark.usefixtures("workplace")
def test_the_picture_folder_example(monkeypatch, capsys):
    run_example(monkeypatch, "picture_folder.py", "photos", "--size=24")
    assert re.search(r"epoch 2: \d of 3 validation", capsys.readouterr().out)


def test_the_figures_example(workplace, monkeypatch):
    run_example(monkeypatch, "paper_figures.py", "photos", "figures")
    names = sorted(path.stem for path in (workplace / "figures").iterdir())
    assert names == ["cost", "entropy", "event_rates", "fidelity", "sample"]


def test_the_demo_learns_digits(tmp_path, capsys):
    assert snn_models.commands.main(["demo", "--out", str(tmp_path), "--epochs=2"]) == 0
    assert float(re.search(r"reads ([\d.]+)% of 360", capsys.readouterr().out)[1]) > 70
    with Image.open(tmp_path / "events.png") as picture:
        assert len(picture.getcolors(10**6)) > 1000


@pytest.mark.usefixtures("workplace")
def test_the_example_of_a_new_neuron_and_block(monkeypatch, capsys):
    run_example(monkeypatch, "own_network.py", "photos", "run", "--classes=3", "--size=16")
    printed = capsys.readouterr().out
    assert "1, 2: fused" in printed
    assert "no kernel has the equations of Adaptive" in printed
    assert re.search(r"top-1 [\d.]+%$", printed)
