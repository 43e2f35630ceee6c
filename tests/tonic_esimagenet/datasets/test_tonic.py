"""ESImageNet among Tonic's real transforms, caches and collation."""

import json
import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest
import reference
import snntorch.utils
import tonic
from tonic import transforms
from torch.utils.data import DataLoader

from tonic_esimagenet import EVENT_DTYPE, ODG, STEP_US, EdgeIntegral, ESImageNet, ToStepFrames

SYNTHETIC = Path(__file__).parents[2] / "data" / "synthetic"
PICTURES = {"landscape": 0, "portrait": 999, "panorama": 134, "rounding_rows": 7}
SENSOR = ESImageNet.sensor_size


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    """A release that has only its validation split, written as the authors' generator does."""
    folder = tmp_path_factory.mktemp("release") / "ES-imagenet-0.18"
    (folder / "val").mkdir(parents=True)
    lines = []
    for name, label in PICTURES.items():
        pos, neg, height, width = reference.stored_events(
            reference.read_rgb(SYNTHETIC / f"{name}.png")
        )
        np.savez_compressed(folder / "val" / name, pos=pos, neg=neg)
        lines.append(f"{name}.npy {label} {height} {width}\n")
    (folder / "vallabel.txt").write_text("".join(lines))
    return folder


@pytest.fixture
def sample(root):
    np.random.seed(0)
    return ESImageNet(root, False)[0][0], ESImageNet(root, False, output="frames")[0][0]


def test_samples_are_those_of_odg(root):
    for (events, target), (name, label) in zip(
        ESImageNet(root, False), PICTURES.items(), strict=True
    ):
        assert np.array_equal(events, ODG()(reference.read_rgb(SYNTHETIC / f"{name}.png")))
        assert (target, type(target)) == (label, int)


def test_samples_of_the_authors_generator_are_exact(shared):
    made_from = json.loads((shared / "release" / "made_from.json").read_text())
    expected = json.loads((shared / "photos" / "expected.json").read_text())
    by_stem = {Path(name).name: expected[photo] for name, photo in made_from.items()}
    for train in (True, False):
        dataset = ESImageNet(shared / "release", train, output="frames")
        for (frames, label), name in zip(dataset, dataset.data, strict=True):
            facts = by_stem.pop(Path(name).stem)
            assert (reference.digest(frames), label) == (facts["frames"], facts["label"])
    assert not by_stem


def test_has_tonics_attributes(root):
    dataset = pickle.loads(pickle.dumps(ESImageNet(save_to=str(root), train=False)))
    assert isinstance(dataset, tonic.Dataset)
    assert (dataset.sensor_size, dataset.ordering) == ((224, 224, 2), ("x", "y", "t", "p"))
    assert dataset.dtype == np.dtype([("x", "i2"), ("y", "i2"), ("t", "i8"), ("p", "i1")])
    assert (dataset.classes[0], dataset.class_ids[999]) == ("tench", "n15075141")
    assert len(set(dataset.classes)) == 1000
    assert dataset.targets.tolist() == list(PICTURES.values())
    assert dataset.data[-1] == str(root / "val" / "rounding_rows.npz")
    half = snntorch.utils.data_subset(dataset, 2, idx=1)
    assert [target for _, target in half] == [134, 7]


@pytest.mark.parametrize(
    "place",
    [
        "",
        "ES-imagenet-0.18",
        "ESImageNet",
        "ESImageNet/ES-imagenet-0.18",
        "extract/ES-imagenet-0.18",
    ],
)
def test_is_found_wherever_tools_put_it(root, tmp_path, place):
    shutil.copytree(root, tmp_path / "data" / place)
    assert len(ESImageNet(tmp_path / "data", train=False)) == len(PICTURES)


def test_what_is_missing_is_named(root, tmp_path):
    with pytest.raises(FileNotFoundError, match=r"put trainlabel\.txt and the train/ folder"):
        ESImageNet(tmp_path)
    with pytest.raises(FileNotFoundError, match=r"trainlabel\.txt is missing"):
        ESImageNet(root)


def test_to_frame_loses_only_the_very_last_event(root):
    exact = ESImageNet(root, False, output="frames")
    binned = ESImageNet(root, False, transforms.ToFrame(SENSOR, n_time_bins=8))
    windows = transforms.ToFrame(SENSOR, time_window=STEP_US, start_time=0, end_time=8 * STEP_US)
    for (frames, _), (bins, _), (events, _) in zip(
        exact, binned, ESImageNet(root, False), strict=True
    ):
        assert (bins <= frames).all()
        assert (frames - bins).sum((1, 2, 3)).tolist() == [0] * 7 + [1]
        assert np.array_equal(windows(events), frames)


def test_crop_and_flip(sample):
    events, frames = sample
    cropped = transforms.CenterCrop(SENSOR, 128)(events)
    middle = frames[..., 48:176, 48:176]
    assert np.array_equal(ToStepFrames((128, 128, 2))(cropped), middle)
    binned = transforms.ToFrame((128, 128, 2), n_time_bins=8)(cropped)
    assert (binned <= middle).all()
    assert (middle - binned).sum() <= 8
    flipped = transforms.RandomFlipLR(SENSOR, p=1)(events)
    assert np.array_equal(ToStepFrames()(flipped), frames[..., ::-1])
    assert np.array_equal(
        ToStepFrames()(transforms.RandomFlipPolarity(p=1)(events)), frames[:, ::-1]
    )


def test_drop_and_jitter(sample):
    events, frames = sample
    to_frame = transforms.ToFrame(SENSOR, n_time_bins=8)
    kept = to_frame(transforms.DropEvent(p=0.5)(events))
    assert (kept <= frames).all()
    assert kept.sum() == pytest.approx(len(events) / 2, abs=9)
    jittered = transforms.TimeJitter(std=1000, sort_timestamps=True)(events)
    assert np.array_equal(ToStepFrames()(jittered), frames)
    assert (to_frame(jittered) <= frames).all()
    moved = transforms.SpatialJitter(SENSOR, var_x=9, var_y=9, clip_outliers=True)(events)
    assert ToStepFrames()(moved).sum() == len(moved) > 0.9 * len(events)


def test_voxel_grid_and_time_surface(sample):
    events, frames = sample
    grid = transforms.ToVoxelGrid(SENSOR, n_time_bins=8)(events)
    assert grid.min() < 0 < grid.max()
    assert not grid.any((0, 1))[~frames.any((0, 1))].any()
    surfaces = transforms.ToTimesurface(SENSOR, dt=STEP_US, tau=STEP_US)(events)
    assert np.array_equal(surfaces[0] > 0.3, frames[0] > 0)


def test_caches_and_padding(root, tmp_path):
    expected = np.stack([frames for frames, _ in ESImageNet(root, False, output="frames")])
    events = ESImageNet(root, False)
    for cached in (
        tonic.MemoryCachedDataset(events, transform=ToStepFrames()),
        tonic.DiskCachedDataset(events, str(tmp_path), transform=ToStepFrames()),
    ):
        loader = DataLoader(cached, 4, collate_fn=tonic.collation.PadTensors(batch_first=False))
        for frames, targets in (*loader, *loader):
            assert np.array_equal(frames.transpose(0, 1).numpy(), expected)
            assert targets.tolist() == list(PICTURES.values())


def test_steps_stay_in_their_frames(sample):
    events, _ = sample
    some = events[np.isin(events["t"] // STEP_US, (3, 5))]
    assert ToStepFrames()(some).any((1, 2, 3)).nonzero()[0].tolist() == [3, 5]
    assert ToStepFrames()(events[-1:]).sum((1, 2, 3)).tolist() == [0] * 7 + [1]
    empty = ToStepFrames((30, 20, 2))(events[:0])
    assert (empty.shape, empty.dtype, empty.any()) == ((8, 2, 20, 30), np.uint8, False)
    assert ToStepFrames()(events[:1].repeat(300)).max() == 255


@pytest.mark.parametrize(
    "stray", [(-1, 0, 0, 0), (0, 224, 0, 0), (0, 0, 8 * STEP_US, 0), (0, 0, -1, 0), (0, 0, 0, -1)]
)
def test_a_stray_event_is_refused_and_never_wraps(stray):
    with pytest.raises(ValueError, match=r"event 1 .* lies outside"):
        ToStepFrames()(np.array([(0, 0, 0, 0), stray], EVENT_DTYPE))


def test_other_event_dtypes_work_and_never_wrap(sample):
    events, frames = sample
    wide = events.astype([("x", "u4"), ("y", "i8"), ("t", "f8"), ("p", "?")])
    assert np.array_equal(ToStepFrames()(wide), frames)
    wide["x"][0] = 65536 + 5
    with pytest.raises(ValueError, match="x=65541"):
        ToStepFrames()(wide)


def test_swapped_time_and_channel_name_the_expected_shape(sample):
    with pytest.raises(ValueError, match=r"\(8, 2, H, W\), got \(2, 8, 224, 224\)"):
        EdgeIntegral()(sample[1].swapaxes(0, 1))
