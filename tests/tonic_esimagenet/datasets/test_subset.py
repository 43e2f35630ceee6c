"""`classes=` and `centred=False`."""

import numpy as np
import pytest
import reference
from data_fixtures import QUIETLY, write_pictures, write_release

from tonic_esimagenet import ODG, STEP_US, ESImageNet, convert, pack


@pytest.fixture(scope="module", params=["release", "packed"])
def data(request, tmp_path_factory):
    root = tmp_path_factory.mktemp("subset")
    samples = write_release(root / "release", train=(0, 3, 3, 999))
    pack(root / "release", root / "packed", **QUIETLY)
    return root / request.param, samples["train"]


@pytest.mark.parametrize(
    "classes", [[999, 3], ["n15075141", "n01491361"], np.array([999, 3]), (999, "tiger shark")]
)
def test_classes_are_relabelled_in_the_order_given(data, classes):
    root, samples = data
    dataset = ESImageNet(root, classes=classes, output="frames")
    assert dataset.class_ids == ["n15075141", "n01491361"]
    assert dataset.classes[1] == "tiger shark"
    assert dataset.targets.tolist() == [label for _, label in dataset] == [1, 1, 0]
    assert dataset.data[2].endswith("class999_3.npz")
    assert np.array_equal(dataset[0][0], reference.frames(*samples[1]))
    assert np.array_equal(dataset.stored(2)["pos"], samples[3][0])
    assert ESImageNet(root, train=False, classes=classes).targets.tolist() == [1]


def test_a_count_is_the_first_classes_and_a_set_is_sorted(data):
    first = ESImageNet(data[0], classes=100)
    assert (len(first.classes), first.targets.tolist()) == (100, [0, 3, 3])
    assert ESImageNet(data[0], classes={"tiger shark", "tench"}).classes == ["tench", "tiger shark"]


@pytest.mark.parametrize(
    ("classes", "message"),
    [
        (0, "has 1000 classes"),
        (1001, "has 1000 classes"),
        ([], "at least one"),
        ([0, "tench"], "none twice"),
        ([-1], "no class is -1"),
        (["unicorn"], "no class is 'unicorn'"),
        ([500], "no sample of these classes"),
        ("tench", "a count, or a list"),
    ],
)
def test_a_bad_selection_is_refused(data, classes, message):
    with pytest.raises((ValueError, TypeError), match=message):
        ESImageNet(data[0], classes=classes)


def test_uncentred_events_have_the_stored_coordinates(data):
    dataset = ESImageNet(data[0], centred=False)
    assert dataset.sensor_size == (256, 256, 2)
    for (events, _), (pos, neg, _, _) in zip(dataset, data[1], strict=True):
        triples = np.column_stack([events["y"], events["x"], events["t"] // STEP_US + 1])
        assert np.array_equal(triples[events["p"] == 1], pos)
        assert np.array_equal(triples[events["p"] == 0], neg)


def test_uncentred_needs_the_release_geometry(tmp_path):
    convert(write_pictures(tmp_path / "in", ["a/0.png"]), tmp_path / "out", ODG(300), **QUIETLY)
    with pytest.raises(ValueError, match="release's geometry"):
        ESImageNet(tmp_path / "out", centred=False)
