import numpy as np
import pytest
from PIL import Image, ImageOps
from tonic import transforms

from tonic_esimagenet import ODG, STEP_US, Compose, RandomShift, ToStepFrames

BUSY = np.random.default_rng(0).integers(0, 256, (32, 32), np.uint8)
FRAMED = BUSY.copy()
FRAMED[4:28, 4:28] = 128
SENSOR, CROPPED = (32, 32, 2), (16, 12, 2)


@pytest.mark.parametrize(
    "framing",
    [
        ToStepFrames(CROPPED),
        transforms.ToFrame(CROPPED, n_time_bins=8),
        transforms.ToFrame(CROPPED, n_event_bins=3),
        transforms.ToFrame(CROPPED, time_window=STEP_US, start_time=0, end_time=8 * STEP_US),
        transforms.ToVoxelGrid(CROPPED, 4),
        transforms.ToImage(CROPPED),
        transforms.Compose([transforms.TimeAlignment(), ToStepFrames(CROPPED)]),
    ],
    ids=lambda framing: type(framing).__name__,
)
def test_a_crop_without_events_gives_zeros_like_any_other_sample(framing):
    crop = transforms.CenterCrop(SENSOR, CROPPED[:2])
    compose = Compose([ImageOps.mirror, ODG(32), crop, transforms.DropEvent(p=0.1), framing])
    busy, empty = (compose(Image.fromarray(picture)) for picture in (BUSY, FRAMED))
    assert (empty.shape, empty.dtype) == (busy.shape, busy.dtype)
    assert busy.any()
    assert not empty.any()


def test_a_generator_reaches_the_augmentations():
    frames = ODG(32, output="frames")(BUSY)
    nested = Compose([Compose([RandomShift(8)]), np.copy])
    expected = RandomShift(8)(frames, np.random.default_rng(1))
    assert np.array_equal(nested(frames, np.random.default_rng(1)), expected)
