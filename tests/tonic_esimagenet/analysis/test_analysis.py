import json
import math

import numpy as np
import pytest
from data_fixtures import QUIETLY, picture, picture_bytes, tar_bytes, write_files, write_pictures
from PIL import Image, ImageDraw

from tonic_esimagenet import ODG, ESImageNet, LeastSquares, ODGDataset, convert, plots
from tonic_esimagenet.analysis import (
    compare_entropy,
    compare_reconstructions,
    entropy_2d,
    event_statistics,
    ssim,
)
from tonic_esimagenet.commands import main

PICTURES = [picture(seed) for seed in range(5)]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    names = [f"n01440764/{number}.png" for number in range(18)] + ["$cat_{$/a.png"]
    return write_pictures(tmp_path_factory.mktemp("pictures"), names)


def shapes():
    image = Image.new("L", (300, 220), 110)
    draw = ImageDraw.Draw(image)
    draw.ellipse((60, 50, 150, 150), 200)
    draw.rectangle((170, 80, 240, 170), 30)
    return image


def test_the_event_rate_on_a_case_worked_out_by_hand():
    # One step to the right over one rising edge: each of 4 rows fires OFF once.
    edge = np.uint8([[0, 0, 0, 100, 100]] * 4)
    statistics = event_statistics([edge, edge * 0], ODG((5, 4), path=[(0, 0), (0, 1)]))
    assert statistics.off_rates.tolist() == [4 / 20, 0]
    assert statistics.on_rates.tolist() == [0, 0]
    assert statistics.rate_at(99 / 255) == pytest.approx((0.05, 0.05))
    assert statistics.rate_at(100 / 255) == (0, 0)


def test_the_sweep_equals_converting_at_each_threshold():
    statistics = event_statistics(ODGDataset([(p, 0) for p in PICTURES], ODG((80, 60))))
    for row in statistics.summary()["sweep"][::5]:
        rates = [ODG((80, 60), row["threshold"], output="frames")(p).mean() for p in PICTURES]
        assert (row["event_rate"], row["event_rate_std"]) == pytest.approx(
            (np.mean(rates), np.std(rates))
        )
    threshold = statistics.threshold_for(0.02)
    reached = np.mean([ODG((80, 60), threshold, output="frames")(p).mean() for p in PICTURES])
    assert reached == pytest.approx(0.02, abs=5e-4)
    with pytest.raises(ValueError, match="give rates from 0 to"):
        statistics.threshold_for(0.9)


def test_the_photographs_have_the_published_rates(shared):
    summary = event_statistics(shared / "photos", workers=1).summary()
    assert (round(summary["event_rate"], 4), round(summary["frame_event_rate"], 4)) == (
        0.0496,
        0.0388,
    )


@pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")
@pytest.mark.parametrize("size", [None, 40])
def test_a_dataset_has_the_rates_of_its_pictures(folder, tmp_path, size):
    convert(folder, tmp_path, ODG(size), packed=True, **QUIETLY)
    expected = event_statistics(folder, ODG(size), workers=2)
    for source in (tmp_path, ESImageNet(tmp_path)):
        stored = event_statistics(source, workers=1)
        assert stored.rates == pytest.approx(expected.rates if size else expected.frame_rates)
    with pytest.raises(ValueError, match="needs the pictures"):
        stored.threshold_for(0.01)
    with pytest.raises(ValueError, match=r"threshold 0\.18, not threshold 0\.3"):
        event_statistics(tmp_path, ODG(size, 0.3))
    with pytest.raises(ValueError, match="needs the pictures"):
        compare_entropy(tmp_path)


def test_entropy_on_cases_worked_out_by_hand():
    assert entropy_2d(np.full((5, 5), 7)) == 0
    # Inner pixels pair as (0, 0), (0, 3), (9, 6) and (9, 9).
    assert entropy_2d(np.array([[0, 0, 0, 9, 9, 9]] * 3)) == 2
    # The means 0, 1/3, 2/3 and 1 round down: (0, 0) twice, (1, 0) and (1, 1).
    assert entropy_2d(np.array([[0, 0, 0, 1, 1, 1]] * 3)) == 1.5
    # Down, not towards zero: (-1, -1) twice, (0, -1) and (0, 0).
    assert entropy_2d(np.int8([[[-1, -1, -1, 0, 0, 0]] * 3])) == 1.5
    # The pixel counts in its own field: (255, 28) once, (0, 28) once and (0, 0) once.
    spot = np.zeros((3, 5), np.uint8)
    spot[1, 1] = 255
    assert entropy_2d(spot) == pytest.approx(math.log2(3))


def test_entropy_comparison_measures_what_it_names():
    grey = np.asarray(PICTURES[0].convert("L"))
    result = compare_entropy([PICTURES[0]], ODG((80, 60)), steps=8).summary()
    assert result["by_picture"]["256 grey levels"] == pytest.approx(entropy_2d(grey))
    assert result["by_picture"]["5 grey levels"] == pytest.approx(
        entropy_2d((grey / 51.2).astype(int))
    )
    assert (
        result["by_steps"]["odg"][7]
        == result["by_picture"]["Edge-Integral"]
        != result["by_steps"]["rcls"][7]
    )
    assert result["by_steps"]["odg"][0] < result["by_steps"]["odg"][7]


def test_ssim_on_cases_worked_out_by_hand():
    grey = np.asarray(shapes())
    assert ssim(grey, grey) == pytest.approx(1)
    c1 = 2.55**2
    assert ssim(np.full((12, 12), 100), np.full((12, 12), 50)) == pytest.approx(
        (10_000 + c1) / (12_500 + c1)
    )
    checks = np.indices((40, 40)).sum(0) % 2 * 255
    assert ssim(checks, 255 - checks) < -0.99


@pytest.mark.parametrize(
    "odg", [ODG(), ODG((300, 220)), ODG(200, path=[(0, 0), (3, 0), (3, 1), (2, 1), (2, 4)])]
)
def test_least_squares_gives_back_the_picture(odg):
    result = compare_reconstructions([shapes()], odg).summary()
    assert (
        result["correlation"]["least-squares"] > 0.85 > 0.4 > result["correlation"]["edge-integral"]
    )
    assert result["ssim"]["least-squares"] > result["ssim"]["edge-integral"]


def test_least_squares_lies_exactly_over_the_picture():
    dot = np.zeros((21, 31), np.uint8)
    dot[7, 19] = 255
    grey = LeastSquares()(ODG((31, 21), output="frames")(dot))
    assert (grey.shape, grey.dtype, grey.argmax()) == ((1, 21, 31), np.uint8, dot.argmax())
    assert (LeastSquares()(np.zeros((8, 2, 5, 5), np.uint8)) == 128).all()


@pytest.mark.parametrize(
    ("command", "key"), [("stats", "event_rate"), ("entropy", "by_steps"), ("fidelity", "ssim")]
)
def test_commands_report_unreadable_pictures_and_measure_the_rest(command, key, tmp_path, capsys):
    write_files(write_pictures(tmp_path / "p", ["a.png", "b.png"]), {"cut.jpg": b"\xff\xd8\xff"})
    arguments = [command, str(tmp_path / "p"), "--size", "48"]
    assert main([*arguments, "--json", "--plot", str(tmp_path / "plot.png")]) == 1
    printed = capsys.readouterr()
    assert json.loads(printed.out)["samples"] == 2
    assert json.loads(printed.out)[key]
    assert "cut.jpg" in printed.err
    with Image.open(tmp_path / "plot.png") as plot:
        assert len(plot.getcolors(10**5)) > 50
    main(arguments)
    assert "2 " in capsys.readouterr().out.splitlines()[0]


def test_show_draws_pictures_and_samples(folder, tmp_path, capsys):
    convert(folder, tmp_path / "data", ODG(32), **QUIETLY)
    for source, index, title in ((folder, 0, "$cat_{$"), (tmp_path / "data", 1, "tench")):
        assert (
            main(["show", str(source), "--index", str(index), "--out", str(tmp_path / "s.png")])
            == 0
        )
        assert capsys.readouterr().out.endswith(f": {title}\n")
    assert main(["show", str(tmp_path / "data"), "--out", str(tmp_path / "s.gif")]) == 0
    frames, _ = ESImageNet(tmp_path / "data", output="frames")[0]
    with Image.open(tmp_path / "s.gif") as gif:
        gif.seek(7)
        assert np.array_equal(np.asarray(gif.convert("L"))[::14, ::14] < 255, frames[7].any(0))
    original = folder / "n01440764" / "0.png"
    assert main(["show", str(original), "--out", str(original)]) == 1
    assert main(["show", str(folder), "--index", "99"]) == 1
    assert "has 19 samples" in capsys.readouterr().err


def test_a_figure_has_every_step_and_shows_in_a_notebook():
    figure = plots.plot_sample(ODG()(shapes()), title="shapes")
    titles = [axes.get_title() for axes in figure.axes]
    assert titles == [
        "all events",
        "Edge-Integral",
        "least squares",
        *(f"time step {n}" for n in range(1, 9)),
    ]
    assert figure._repr_png_().startswith(b"\x89PNG")


def test_pictures_in_tars_are_measured_and_one_without_a_white_level_is_named(tmp_path):
    write_files(tmp_path / "tars", {"train/n01440764.tar": tar_bytes({"a.png": picture_bytes(0)})})
    assert event_statistics(tmp_path / "tars").rates == event_statistics([PICTURES[0]]).rates
    PICTURES[0].convert("F").save(write_pictures(tmp_path / "odd", ["a.png"]) / "float.tif")
    (message,) = event_statistics(tmp_path / "odd").failed
    assert "float.tif" in message
