import io

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageOps
from torch.utils.data import DataLoader

from tonic_esimagenet import (
    ODG,
    EdgeIntegral,
    LeastSquares,
    ODGDataset,
    RandomFlip,
    RandomResizedCrop,
    ToStepFrames,
)
from tonic_esimagenet.analysis.alignment import shared_region

RGB = np.random.default_rng(0).integers(0, 256, (60, 90, 3), np.uint8)
BLOCKS = RGB[:6, :9, 0].repeat(20, 0).repeat(20, 1)
ROWS, COLUMNS = np.indices((120, 240), np.uint8)
WHOLE = {"scale": (1, 1), "ratio": (1, 1)}
odg = ODG(size=(48, 32), output="frames")
seeds = given(seed=st.integers(0, 10**6))
quickly = settings(max_examples=25, deadline=None, derandomize=True)


def drawn(crop, sample, seed):
    return crop(sample, np.random.default_rng(seed))


def correlation(one, other):
    return np.corrcoef(one.ravel(), other.ravel())[0, 1]


@pytest.mark.parametrize("size", [None, 40])
def test_the_whole_picture_is_the_plain_sample(size):
    converter = ODG(size)
    assert np.array_equal(converter(RandomResizedCrop(**WHOLE, fill=False)(RGB)), converter(RGB))


@quickly
@seeds
@pytest.mark.parametrize(
    ("fill", "shape", "whole"), [(True, (40, 40), 120), (False, (20, 40), 240)]
)
def test_a_crop_has_the_area_and_shape_that_were_asked(fill, shape, whole, seed):
    crop = RandomResizedCrop((0.3, 0.5), (0.8, 1.5), fill)
    rows, columns = (ODG(40).brightness(drawn(crop, ramp, seed)) for ramp in (ROWS, COLUMNS))
    assert rows.shape == shape
    height = np.ptp(rows) / 120 * shape[0] / (shape[0] - 1)
    width = np.ptp(columns) / whole * shape[1] / (shape[1] - 1)
    assert 0.28 < height * width < 0.52
    assert 0.77 < width / height < 1.55


def test_crops_reach_every_side_and_half_are_mirrored():
    crop = RandomResizedCrop((0.1, 0.1), mirror=True, seed=0)
    rows = np.stack([odg.brightness(crop(ROWS)) for _ in range(200)])
    columns = np.stack([odg.brightness(crop(COLUMNS)) for _ in range(200)])
    assert max(rows.min(), columns.min(), 119 - rows.max(), 239 - columns.max()) < 6
    assert 70 < (columns[:, 0, 0] > columns[:, 0, -1]).sum() < 130


@pytest.mark.parametrize("size", [(90, 60), (900, 600)])
@pytest.mark.parametrize("orientation", [1, 2, 6, 7])
def test_it_is_the_upright_picture_that_is_cropped(orientation, size):
    exif, file = Image.Exif(), io.BytesIO()
    exif[274] = orientation
    Image.fromarray(RGB).resize(size).save(file, "JPEG", exif=exif)
    upright = np.asarray(ImageOps.exif_transpose(Image.open(file)))
    for seed in range(3):
        crop = RandomResizedCrop(mirror=True)
        one, other = (drawn(crop, picture, seed) for picture in (Image.open(file), upright))
        assert np.array_equal(odg(one), odg(other))
        assert np.array_equal(odg.colours(one), odg.colours(other))


@quickly
@seeds
@pytest.mark.parametrize("size", [None, (64, 48)])
def test_the_colours_show_what_the_events_do(size, seed):
    converter = ODG(size, output="frames")
    view = drawn(RandomResizedCrop(mirror=True), BLOCKS, seed)
    colours, frames = converter.colours(view), converter(view)
    assert (colours.shape, colours.dtype) == ((3, *frames.shape[2:]), np.uint8)
    value = converter.brightness(view)
    on_sensor, in_picture = shared_region(converter, value)
    assert correlation(colours[0][on_sensor], value[in_picture]) > 0.88


@quickly
@seeds
def test_a_large_pictures_colours_are_those_of_a_small_copy(seed):
    small = Image.fromarray(RGB[:6, :9]).resize((144, 96), Image.Resampling.BICUBIC)
    large, crop = small.resize((1440, 960), Image.Resampling.BICUBIC), RandomResizedCrop()
    one, other = (odg.colours(drawn(crop, image, seed)).astype(int) for image in (small, large))
    assert np.abs(one - other).mean() < 1.5


def test_colours_lie_where_the_reconstruction_does_with_grey_around():
    picture = np.random.default_rng(0).integers(0, 256, (32, 20), np.uint8)
    colours = odg.colours(picture)[0]
    assert np.array_equal(colours[:, 14:34], picture)
    assert (colours[:, :14] == 128).all()
    assert correlation(colours, LeastSquares()(odg(picture))) > 0.7


@pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")
@pytest.mark.parametrize("workers", [0, 2])
def test_as_an_image_transform_it_varies_and_repeats(workers):
    dataset = ODGDataset([(Image.fromarray(RGB), 0)] * 4, odg, image_transform=RandomResizedCrop())

    def two_epochs():
        torch.manual_seed(5)
        loader = DataLoader(dataset, num_workers=workers)
        return [frames.numpy().tobytes() for _ in range(2) for frames, _ in loader]

    first = two_epochs()
    assert len(set(first)) == 8
    assert two_epochs() == first


@quickly
@seeds
def test_stored_events_and_frames_are_treated_alike(seed):
    crop = RandomResizedCrop(mirror=True, size=(20, 24), sensor_size=odg.sensor_size)
    frames, events = drawn(crop, odg(RGB), seed), drawn(crop, ODG((48, 32))(RGB), seed)
    assert frames.shape == (8, 2, 24, 20)
    assert np.array_equal(ToStepFrames((20, 24, 2))(events), frames)


def test_whole_frames_are_kept_or_flipped_along_the_path():
    frames, crop = odg(RGB), RandomResizedCrop(**WHOLE, mirror=True, seed=0)
    found = {crop(frames).tobytes() for _ in range(20)}
    assert found == {frames.tobytes(), RandomFlip(1)(frames).tobytes()}


def test_enlarged_frames_come_close_to_the_cropped_pictures():
    converter, picture = ODG((90, 60), 0.05, output="frames"), BLOCKS[::2, ::2]
    likeness = {"odg": 0, None: 0}
    for path in likeness:
        crop = RandomResizedCrop((0.25, 0.5), path=path)
        for seed in range(10):
            near, true = (
                drawn(crop, converter(picture), seed),
                converter(drawn(crop, picture, seed)),
            )
            likeness[path] += correlation(EdgeIntegral()(near), EdgeIntegral()(true)) / 10
    assert likeness["odg"] > max(likeness[None], 0.5)


@pytest.mark.parametrize(
    ("attempt", "cause"),
    [
        (lambda: RandomResizedCrop(224), "scale is"),
        (lambda: RandomResizedCrop((0.5, 2)), "scale is"),
        (lambda: RandomResizedCrop(ratio=(2, 1)), "ratio is"),
        (lambda: RandomResizedCrop()(odg(RGB)[:5]), "the sample has 5"),
        (lambda: odg(RandomResizedCrop()(RGB[:0])), "empty"),
    ],
)
def test_mistakes_are_named(attempt, cause):
    with pytest.raises(ValueError, match=cause):
        attempt()
