import json
import pickle
from pathlib import Path

import numpy as np
import pytest
import reference
import tonic
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from torch.utils.data import DataLoader

from tonic_esimagenet import ODG, STEP_US, EdgeIntegral, ODGDataset, ToStepFrames, make_path

SYNTHETIC = Path(__file__).parents[2] / "data" / "synthetic"
seeds = st.integers(0, 2**31)


def noise(*shape, seed=0):
    return np.random.default_rng(seed).integers(0, 256, shape, np.uint8)


def check_against_the_authors(folder):
    for name, expected in json.loads((folder / "expected.json").read_text()).items():
        with Image.open(next(folder.glob(f"{name}.*"))) as picture:
            frames, events = ODG(output="frames")(picture), ODG()(picture)
        assert reference.digest(frames) == expected["frames"], name
        assert reference.digest(EdgeIntegral()(frames)) == expected["edge_integral"], name
        assert len(events) == frames.sum()
        assert frames[events["t"] // STEP_US, events["p"], events["y"], events["x"]].all()
        assert (np.diff(events["t"]) >= 0).all()
        assert np.array_equal(ToStepFrames()(events), frames)


def test_equals_the_authors_on_generated_pictures():
    check_against_the_authors(SYNTHETIC)


def test_equals_the_authors_on_photographs(shared):
    check_against_the_authors(shared / "photos")


@given(seed=seeds, height=st.integers(5, 700), width=st.integers(5, 700))
def test_equals_the_reference_at_any_size(seed, height, width):
    picture = noise(height, width, 3, seed=seed)
    expected = reference.frames(*reference.stored_events(picture))
    assert np.array_equal(ODG(output="frames")(picture), expected)


@given(
    seed=seeds,
    path=st.lists(st.tuples(st.integers(-4, 4), st.integers(-4, 4)), min_size=2, max_size=12),
    size=st.tuples(st.integers(9, 70), st.integers(9, 70)),
    shape=st.tuples(st.integers(1, 90), st.integers(1, 90)),
    levels=st.integers(0, 254),
)
def test_a_chosen_sensor_cuts_nothing_away(seed, path, size, shape, levels):
    odg, picture = ODG(size, levels / 255, path), noise(*shape, seed=seed)
    value, events = odg.brightness(picture).astype(float), odg(picture)
    canvases = [
        np.pad(value, [(4 + p, 4 - p) for p in place], constant_values=np.nan) for place in path
    ]
    changes = np.diff(canvases, axis=0)
    expected = np.stack([changes < -levels, changes > levels], 1).sum((2, 3))
    assert np.array_equal(ToStepFrames(odg.sensor_size, odg.steps)(events).sum((2, 3)), expected)


def test_a_digit_fills_its_sensor_without_being_scaled():
    digit, odg = noise(28, 28), ODG(size=28)
    assert np.array_equal(odg.brightness(digit), digit)
    events = odg(digit)
    assert odg.sensor_size == (28, 28, 2)
    assert [(events[axis].min(), events[axis].max()) for axis in "xy"] == [(0, 27), (0, 27)]


def test_a_square_picture_is_centred_on_a_wide_sensor():
    odg = ODG(size=(1280, 720))
    events = odg(noise(720, 720))
    assert (events["x"].min(), events["x"].max(), events["y"].max()) == (280, 999, 719)
    assert ODG((1280, 720), output="frames")(noise(9, 9)).shape == (8, 2, 720, 1280)


@pytest.mark.parametrize(("threshold", "quiet"), [(0.18, 45), (0.2, 51), (0, 0)])
def test_a_change_must_be_strictly_beyond_the_threshold(threshold, quiet):
    odg = ODG(size=8, threshold=threshold)
    stripes = np.resize(np.uint8([0, 1]), (8, 8))
    assert len(odg(stripes * np.uint8(quiet))) == 0
    assert len(odg(stripes * np.uint8(quiet + 1))) > 0


def test_paths_follow_their_rules_for_any_number_of_steps():
    moves = {
        name: [tuple(m) for m in np.diff(make_path(name, 127), axis=0)]
        for name in ("odg", "rcls", "saccade")
    }
    assert list(make_path("odg")) == reference.PATH
    assert len({*moves["odg"], *((-r, -c) for r, c in moves["odg"])}) == 2 * 127
    assert len(set(moves["rcls"])) == 4
    assert moves["rcls"][:-4] == moves["rcls"][4:]
    assert set(moves["saccade"]) == {(r, c) for r in (-1, 0, 1) for c in (-1, 0, 1)} - {(0, 0)}
    assert make_path("saccade") == (
        (1, 1),
        (2, 1),
        (2, 0),
        (1, 1),
        (0, 2),
        (1, 1),
        (1, 0),
        (2, 0),
        (1, 0),
    )
    assert make_path("saccade", seed=1) != make_path("saccade")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"size": 0}, "1 to 4096"),
        ({"size": 10**6}, "1 to 4096"),
        ({"size": 2.5}, "whole number"),
        ({"threshold": 46}, "share of full brightness"),
        ({"threshold": float("nan")}, "share of full brightness"),
        ({"path": "spiral"}, "unknown path"),
        ({"path": [(0, 0)]}, "2 to 128 positions"),
        ({"path": [(0, 0), (0.5, 1)]}, "whole-number"),
        ({"size": 4, "path": [(0, 0), (0, 1), (0, 9), (0, 10)]}, "moves further"),
        ({"size": 4096, "path": make_path("rcls", 100)}, "1 GiB"),
        ({"output": "spikes"}, "events"),
    ],
)
def test_bad_settings_are_named(arguments, cause):
    with pytest.raises(ValueError, match=cause):
        ODG(**arguments)


def test_pickles_and_composes():
    odg, picture = ODG([40, 30], 0.1, [[0, 0], [1, 2]]), noise(50, 60, 3)
    copy = pickle.loads(pickle.dumps(odg))
    assert (copy, hash(copy)) == (odg, hash(odg))
    frames = tonic.transforms.Compose([copy, ToStepFrames(odg.sensor_size, 1)])(picture)
    assert np.array_equal(frames, ODG(**odg.settings, output="frames")(picture))


@pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")
@pytest.mark.parametrize("start_method", ["fork", "spawn"])
def test_workers_give_the_same_batches_with_a_flat_picture_among_them(start_method):
    pictures = [(noise(30, 40, 3), 0), (np.full((20, 20), 128, np.uint8), 1), (noise(9, 9), 2)]
    dataset = ODGDataset(pictures, ODG(32), transform=ToStepFrames((32, 32, 2)))
    expected = np.stack([dataset[index][0] for index in range(3)])
    ((frames, labels),) = DataLoader(
        dataset, 3, num_workers=1, multiprocessing_context=start_method
    )
    assert np.array_equal(frames.numpy(), expected)
    assert labels.tolist() == [0, 1, 2]
    assert [bool(sample.any()) for sample in frames] == [True, False, True]


def test_the_dataset_applies_its_transforms_in_order_to_the_upright_picture():
    upright = noise(20, 30, 3)
    stored = Image.fromarray(np.rot90(upright))
    stored.getexif()[274] = 6
    dataset = ODGDataset(
        [(stored, 3)],
        ODG(32),
        image_transform=lambda picture: np.asarray(picture)[:, ::-1],
        transform=lambda events: events["x"],
        target_transform=lambda target: target + 1,
        transforms=lambda sample, target: (sample + target, -target),
    )
    sample, target = dataset[0]
    assert np.array_equal(sample, ODG(32)(upright[:, ::-1])["x"] + 4)
    assert (target, dataset.sensor_size) == (-4, (32, 32, 2))
    assert isinstance(dataset, tonic.Dataset)
