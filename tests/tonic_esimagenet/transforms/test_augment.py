from itertools import combinations

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.utils.data import DataLoader

from tonic_esimagenet import (
    ODG,
    EdgeIntegral,
    ODGDataset,
    RandomFlip,
    RandomShift,
    RandomStepCount,
    RandomStepCrop,
    RandomStepSubset,
    ShuffleSteps,
    ToStepFrames,
)
from tonic_esimagenet.odg.events import frames_to_events

PICTURE = np.random.default_rng(0).integers(0, 256, (20, 30), np.uint8)
SENSOR = (30, 20, 2)
EVENTS, FRAMES = (ODG(SENSOR, output=output)(PICTURE) for output in ("events", "frames"))
MAKERS = [
    ShuffleSteps,
    RandomStepCount,
    RandomFlip,
    lambda **options: RandomShift(40, **options),
    lambda **options: RandomStepCrop((24, 17), **options),
    lambda **options: RandomStepSubset(3, **options),
]


@given(make=st.sampled_from(MAKERS), seed=st.integers(0, 1000))
def test_events_and_frames_are_treated_alike_and_left_unchanged(make, seed):
    events, frames = EVENTS.copy(), FRAMES.copy()
    expected, moved = make(seed=seed)(frames), make(seed=seed, sensor_size=SENSOR)(events)
    steps, _, height, width = expected.shape
    assert np.array_equal(ToStepFrames((width, height, 2), steps)(moved), expected)
    assert (np.diff(moved["t"]) >= 0).all()
    assert np.array_equal(events, EVENTS)
    assert np.array_equal(frames, FRAMES)


def test_shuffling_and_shortening_keep_whole_steps():
    steps = [frame.tobytes() for frame in FRAMES]
    shuffled = [frame.tobytes() for frame in ShuffleSteps()(FRAMES)]
    assert sorted(shuffled) == sorted(steps) != shuffled != steps
    shorten = RandomStepCount(least=5)
    results = [shorten(FRAMES) for _ in range(50)]
    assert {len(result) for result in results} == {5, 6, 7, 8}
    assert all(np.array_equal(result, FRAMES[: len(result)]) for result in results)


def test_a_subset_is_any_steps_in_their_order():
    numbered = np.broadcast_to(np.arange(4).reshape(4, 1, 1, 1), (4, 2, 3, 3))
    subset = RandomStepSubset(2)
    kept = {tuple(subset(numbered)[:, 0, 0, 0]) for _ in range(100)}
    assert kept == set(combinations(range(4), 2))
    for count in (0, 5):
        with pytest.raises(ValueError, match="1 to the sample's 4 time steps"):
            RandomStepSubset(count)(numbered)


def test_shifts_and_crops_move_events_without_wrapping():
    corner = np.zeros((8, 2, 20, 30), np.uint8)
    corner[:, 1, 0, 0] = 1
    shift, places = RandomShift(2), set()
    for _ in range(300):
        shifted = shift(corner)
        assert (shifted == shifted[0]).all()
        places.add(tuple(np.argwhere(shifted[0, 1]).ravel()))
    assert places == {(), *((y, x) for y in range(3) for x in range(3))}
    numbered = np.broadcast_to(np.arange(600).reshape(20, 30), corner.shape)
    crops = RandomStepCrop(10)(numbered)
    assert len(set(crops[:, 0, 0, 0])) > 4
    assert all(np.array_equal(crop - crop.min(), numbered[0, :, :10, :10]) for crop in crops)


@pytest.mark.parametrize("path", ["odg", "rcls"])
def test_a_flip_gives_the_sample_of_the_mirrored_picture(path):
    odg, inner = ODG(SENSOR, path=path, output="frames"), np.s_[..., 2:-2, 2:-2]
    flipped, expected = RandomFlip(1, path)(odg(PICTURE)), odg(PICTURE[:, ::-1])
    assert np.array_equal(flipped[inner], expected[inner])
    assert np.array_equal(
        EdgeIntegral(path)(flipped)[inner][inner], EdgeIntegral(path)(expected)[inner][inner]
    )
    assert np.array_equal(RandomFlip(0, path)(FRAMES), FRAMES)
    assert np.array_equal(RandomFlip(1, None)(FRAMES), FRAMES[..., ::-1])


@pytest.mark.parametrize(
    ("attempt", "cause"),
    [
        (lambda: RandomFlip(path=[(0, 0), (1, 1)]), "path=None"),
        (lambda: RandomFlip()(FRAMES[:5]), "the sample has 5"),
        (lambda: RandomShift()(EVENTS), "needs sensor_size"),
        (lambda: RandomShift(sensor_size=(20, 30, 2))(EVENTS), "x must be 0 to 19"),
        (lambda: RandomStepCrop(25)(FRAMES), "cannot crop"),
        (lambda: ShuffleSteps()(FRAMES.swapaxes(0, 1)), r"\(T, 2, H, W\)"),
    ],
)
def test_mistakes_are_named(attempt, cause):
    with pytest.raises(ValueError, match=cause):
        attempt()


@pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")
@pytest.mark.parametrize("workers", [0, 2])
def test_seeded_yet_different_between_workers_and_epochs(workers):
    def two_epochs():
        torch.manual_seed(5)
        dataset = ODGDataset(
            [(PICTURE, 0)] * 4, ODG(SENSOR, output="frames"), transform=ShuffleSteps(seed=1)
        )
        loader = DataLoader(dataset, num_workers=workers)
        return [frames.numpy().tobytes() for _ in range(2) for frames, _ in loader]

    first = two_epochs()
    assert len(set(first)) == 8
    assert two_epochs() == first


def test_torchs_seed_repeats_the_same_transform_without_workers():
    shift = RandomShift(8)

    def epoch(seed):
        torch.manual_seed(seed)
        return [shift(FRAMES).tobytes() for _ in range(4)]

    assert epoch(3) == epoch(3) != epoch(4)
    assert len(set(epoch(3))) == 4


def test_a_flip_knows_which_paths_it_can_follow():
    assert [RandomFlip.can_follow(path) for path in ("odg", "saccade")] == [True, False]


@pytest.mark.parametrize("dtype", [bool, np.int16, np.float16, np.float32, np.int64])
def test_frames_of_any_dtype_and_strides(dtype):
    moved = RandomFlip(1)(np.asfortranarray(FRAMES.astype(dtype)))
    assert moved.dtype == dtype
    assert np.array_equal(moved, RandomFlip(1)(FRAMES))


@given(width=st.integers(1, 100), seed=st.integers(0, 1000), wide=st.booleans())
def test_rows_of_any_length_move_as_their_events_do(width, seed, wide):
    frames = np.random.default_rng(seed).integers(0, 2, (8, 2, 3, width), np.uint8)
    sensor, events = (width, 3, 2), frames_to_events(frames)
    for move in (RandomFlip(1, sensor_size=sensor), RandomShift(2, sensor_size=sensor)):
        moved = move(frames.astype(np.int16) if wide else frames, np.random.default_rng(seed))
        expected = ToStepFrames(sensor)(move(events, np.random.default_rng(seed)))
        assert np.array_equal(moved, expected)
