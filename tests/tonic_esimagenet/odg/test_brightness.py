"""The same picture gives the same events, however it is handed over."""

import io

import numpy as np
import pytest
import torch
from PIL import Image, ImageOps

from tonic_esimagenet import ODG, PictureFolder

RGB = np.random.default_rng(0).integers(0, 256, (45, 70, 3), np.uint8)
GREY = RGB.max(2)
TENSOR = torch.from_numpy(RGB).permute(2, 0, 1)
to_frames = ODG(size=64, output="frames")

FORMS = {
    "grey": GREY,
    "one channel last": GREY[..., None],
    "one channel first": GREY[None],
    "channels first": RGB.transpose(2, 0, 1),
    "opaque": np.dstack([RGB, np.full_like(GREY, 255)]),
    "backwards strides": RGB[::-1, ::-1].copy()[::-1, ::-1],
    "fortran": np.asfortranarray(RGB),
    "uint16": RGB * np.uint16(257),
    "big-endian": (RGB * np.uint16(257)).astype(">u2"),
    "float16": (RGB / 255).astype(np.float16),
    "float64": RGB / 255,
    "tensor": TENSOR,
    "float tensor": (TENSOR / 255).requires_grad_(),
    "bfloat16 tensor": (TENSOR / 255).bfloat16(),
    "PIL": Image.fromarray(RGB),
    "PIL 16-bit": Image.fromarray(GREY * np.uint16(257)),
    "PIL 16-bit as I": Image.fromarray(GREY * np.int32(257)),
    "PIL 8-bit as I": Image.fromarray(GREY).convert("I"),
    "PIL float": Image.fromarray(GREY / np.float32(255)),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_frames_and_stays_as_it_was(form):
    picture = FORMS[form]
    before = picture.tobytes() if hasattr(picture, "tobytes") else picture.tolist()
    assert np.array_equal(to_frames(picture), to_frames(RGB))
    assert before == (picture.tobytes() if hasattr(picture, "tobytes") else picture.tolist())


@pytest.mark.parametrize("size", [(70, 45), (1200, 900)])
@pytest.mark.parametrize("mode", ["1", "L", "LA", "P", "PA", "RGB", "RGBA", "CMYK", "YCbCr", "HSV"])
def test_every_mode_is_read_as_pillow_shows_it(mode, size):
    picture = Image.fromarray(RGB).resize(size).convert(mode)
    assert np.array_equal(to_frames(picture), to_frames(np.asarray(picture.convert("RGB"))))


@pytest.mark.parametrize("size", [(70, 45), (1200, 900)])
@pytest.mark.parametrize("file_format", ["JPEG", "TIFF"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_orientation_is_applied(orientation, file_format, size):
    exif, file = Image.Exif(), io.BytesIO()
    exif[274] = orientation
    Image.fromarray(RGB).resize(size).save(file, file_format, exif=exif)
    upright = np.asarray(ImageOps.exif_transpose(Image.open(file)))
    assert np.array_equal(to_frames(Image.open(file)), to_frames(upright))


@pytest.mark.parametrize(
    ("picture", "cause"),
    [
        ((TENSOR / 255 - 0.45) / 0.22, "Normalize"),
        (RGB.astype(np.float32), "divide 0..255"),
        (np.where(GREY[3, 3] == GREY, np.nan, 0.5), "NaN"),
        (np.zeros((3, 20, 3), np.uint8), "ambiguous"),
        (np.zeros((2, 3, 20, 20), np.uint8), r"\(C, H, W\)"),
        (np.zeros((20, 20, 5), np.uint8), "1, 3 or 4 channels"),
        (np.zeros((0, 20), np.uint8), "empty"),
        (GREY.astype(np.int64), "int64"),
        ("cat.jpg", "got str"),
    ],
)
def test_what_is_no_picture_gets_its_cause(picture, cause):
    with pytest.raises((ValueError, TypeError), match=cause):
        to_frames(picture)


def test_a_folder_is_read_in_the_order_of_its_names(tmp_path):
    names = ["train/b/2.PNG", "train/b/10.png", "val/b/1.png", "train/a/z.JPEG", "train/a/._z.JPEG"]
    for level, name in enumerate(names):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("L", (4, 4), level).save(tmp_path / name, "PNG")

    def content(folder):
        return [(picture.getpixel((0, 0)), label) for picture, label in folder]

    assert content(PictureFolder(tmp_path)) == [(3, 0), (1, 1), (0, 1)]
    assert content(PictureFolder(tmp_path, train=False)) == [(2, 1)]
    assert content(PictureFolder(tmp_path, classes=["b"])) == [(1, 0), (0, 0)]
