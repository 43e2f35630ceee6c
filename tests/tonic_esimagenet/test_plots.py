import matplotlib
import numpy as np
import pytest
import tonic
from data_fixtures import picture

from tonic_esimagenet import ODG, analysis, make_path, plots


def panels(figure):
    return {axes.get_title(): axes.images[0].get_array() for axes in figure.axes}


@pytest.mark.parametrize(
    ("odg", "shape"), [(ODG(), (224, 224)), (ODG(32), (32, 32)), (ODG((64, 48)), (48, 64))]
)
def test_events_fill_their_own_sensor(odg, shape):
    events = odg(picture(0))
    drawn = panels(plots.plot_sample(events))
    np.testing.assert_allclose(drawn["all events"].shape, shape, atol=0 if odg == ODG() else 4)
    assert drawn["all events"].sum() == len(events)
    assert "Edge-Integral" in drawn


def test_a_cameras_events_and_counts_get_no_reconstruction():
    rng = np.random.default_rng(0)
    events = np.zeros(5000, tonic.io.events_struct)
    events["x"], events["y"], events["p"] = rng.integers(0, [[34], [20], [2]], (3, 5000))
    events["t"] = 2**40 + np.sort(rng.integers(0, 300_000, 5000))
    drawn = panels(plots.plot_sample(events))
    assert list(drawn) == ["all events", *(f"time step {n}" for n in range(1, 9))]
    assert (drawn["all events"].shape, drawn["all events"].sum()) == ((20, 34), 5000)
    drawn = panels(plots.plot_sample(rng.integers(0, 3, (100, 2, 5, 7)).astype(np.float32)))
    assert (len(drawn), list(drawn)[-1]) == (33, "time step 100")


def test_another_path_is_reconstructed_only_where_it_is_given():
    odg = ODG(16, path=make_path(steps=1), output="frames")
    assert len(plots.plot_sample(odg(picture(0)), odg).axes) == 4
    assert len(plots.plot_sample(odg(picture(0))).axes) == 2


@pytest.mark.parametrize(("given", "marked"), [(None, 0.18), (0.31, 0.31), (0.6, 0.6)])
def test_the_sweep_marks_the_threshold(given, marked):
    statistics = analysis.event_statistics([picture(0), picture(1)], ODG(32), workers=1)
    curve, mark = plots.plot_event_rates(statistics, given).axes[1].lines
    point = [marked, statistics.rate_at(marked)[0]]
    assert mark.get_xydata().tolist() == [point]
    assert point in curve.get_xydata().tolist()


def test_a_pdf_embeds_truetype_and_a_title_stays_text(tmp_path):
    before = dict(matplotlib.rcParams.copy())
    figure = plots.plot_sample(np.zeros((1, 2, 4, 4), np.uint8), title="$\\nope^$ \udc80")
    plots.save_figure(figure, tmp_path / "ours.pdf")
    figure.savefig(tmp_path / "theirs.pdf")
    for name in ("ours.pdf", "theirs.pdf"):
        content = (tmp_path / name).read_bytes()
        assert b"/FontFile2" in content
        assert b"/Type3" not in content
    assert dict(matplotlib.rcParams.copy()) == before
