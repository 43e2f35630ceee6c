"""Whatever is transparent lies on mid-grey."""

import io

import numpy as np
import pytest
import torch
from PIL import Image

from tonic_esimagenet import ODG, ODGDataset

RGBA = np.random.default_rng(0).integers(0, 256, (45, 70, 4), np.uint8)
IMAGE = Image.fromarray(RGBA)
COARSE = Image.fromarray(RGBA[..., :3] & 128)
TENSOR = torch.from_numpy(RGBA).permute(2, 0, 1)
odg = ODG(size=64, output="frames")


def on_grey(image):
    grey = Image.new("RGB", image.size, (128, 128, 128))
    grey.paste(image, mask=image.getchannel("A"))
    return np.asarray(grey)


def saved(image, kind="PNG", **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    return Image.open(file)


def through(picture, transform):
    return ODGDataset([(picture, 0)], odg, image_transform=transform)[0][0]


IMAGES = {
    "RGBA": lambda: IMAGE,
    "large": lambda: IMAGE.resize((1200, 900), Image.Resampling.NEAREST),
    "premultiplied": lambda: IMAGE.convert("RGBa"),
    "LA": lambda: IMAGE.convert("LA"),
    "La": lambda: IMAGE.convert("LA").convert("La"),
    "PA": lambda: IMAGE.quantize().convert("PA"),
    "palette with alpha": lambda: saved(IMAGE.quantize()),
    "GIF": lambda: saved(COARSE.quantize(), "GIF", transparency=1),
    "keyed RGB": lambda: saved(COARSE, transparency=(0, 0, 0)),
    "keyed L": lambda: saved(COARSE.convert("L"), transparency=0),
    "keyed 1": lambda: saved(COARSE.convert("1"), transparency=0),
}


@pytest.mark.parametrize("name", IMAGES)
def test_every_transparent_mode(name):
    image = IMAGES[name]()
    shown = (image.convert("LA") if image.mode == "La" else image).convert("RGBA")
    assert shown.getextrema()[3][0] < 255
    expected = on_grey(shown)
    assert np.array_equal(odg.brightness(image), odg.brightness(expected))
    assert np.array_equal(through(image, lambda seen: seen.convert("RGB")), odg(expected))
    assert np.array_equal(odg.colours(image), odg.colours(expected))


@pytest.mark.parametrize("picture", [RGBA, RGBA / 255, TENSOR, TENSOR / 255, TENSOR.numpy()])
def test_four_channels(picture):
    def first_three(seen):
        assert (type(seen), seen.dtype) == (type(picture), picture.dtype)
        return seen[:3] if picture.shape[0] == 4 else seen[..., :3]

    assert np.array_equal(odg.brightness(picture), odg.brightness(on_grey(IMAGE)))
    assert np.array_equal(through(picture, first_three), odg(on_grey(IMAGE)))


def test_16_bits():
    difference = odg.brightness(RGBA * np.uint16(257)) - odg.brightness(IMAGE).astype(int)
    assert abs(difference).max() <= 1
    grey = RGBA[..., 0] & 0xC0
    keyed = saved(Image.fromarray(grey * np.uint16(257)), transparency=0x4040)
    assert np.array_equal(odg(keyed), odg(np.where(grey == 0x40, np.uint8(128), grey)))


@pytest.mark.parametrize("ink", ["black", "white", "red", "blue"])
def test_a_drawing_shows_in_any_pure_ink(ink):
    drawing = Image.new("RGBA", (64, 64))
    drawing.paste(ink, (20, 20, 40, 40))
    assert odg(drawing).sum() > 500


def test_a_transform_gets_what_is_no_picture_yet_as_it_is():
    bands = RGBA.astype(np.float32)
    assert np.array_equal(through(bands, lambda seen: seen[..., 3] / 255), odg(RGBA[..., 3]))
