"""Files mean what their formats say, and good pixels are read whatever stands beside them."""

import io
import struct
import subprocess
import zlib

import numpy as np
import pytest
from PIL import Image, ImageOps, PngImagePlugin, TiffImagePlugin, TiffTags, features

from tonic_esimagenet import ODG, DamagedFileError, ODGDataset, check_event_counts
from tonic_esimagenet.pictures.decoding import picture_suffixes, read_picture

RGB = np.random.default_rng(0).integers(0, 256, (24, 32, 3), np.uint8)
GREY = RGB.max(2) - RGB.min(2)
odg = ODG(size=(32, 24), output="frames")


def saved(pixels, kind, **options):
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, kind, **options)
    return file.getvalue()


def scaled(bits, grey=GREY):
    return np.rint(grey * ((2**bits - 1) / 255)).astype(np.uint16)


def tiff(data, bits, photometric=1, more=()):
    tags = {256: 32, 257: 24, 258: bits, 262: photometric, 273: 8, 279: len(data), **dict(more)}
    entries = b"".join(struct.pack("<HHIHxx", tag, 3, 1, tags[tag]) for tag in sorted(tags))
    start = struct.pack("<I", 8 + len(data))
    return b"II*\0" + start + data + struct.pack("<H", len(tags)) + entries + bytes(4)


def twelve_bits(values):
    return np.packbits(values.reshape(-1, 1) >> np.arange(11, -1, -1) & 1).tobytes()


def png_with_sbit(values, bits):
    content, chunk = saved(values, "PNG"), b"sBIT" + bytes([bits])
    return content[:33] + struct.pack(">I5sI", 1, chunk, zlib.crc32(chunk)) + content[33:]


def pgm(values, most):
    return b"P5 32 24 %d\n" % most + values.astype(">u2" if most > 255 else "u1").tobytes()


def brightness_in_every_way(content):
    def opened():
        return Image.open(io.BytesIO(content))

    yield odg.brightness(read_picture(io.BytesIO(content)))
    for picture in (read_picture(io.BytesIO(content)), opened()):
        dataset = ODGDataset([(picture, 0)], odg, image_transform=ImageOps.mirror)
        yield odg.brightness(dataset.picture(0)[0])[:, ::-1]
    yield odg.brightness(opened())


DARK, BLACK = GREY // 32, np.zeros_like(GREY)
DEPTHS = {
    "12-bit TIFF": (tiff(twelve_bits(scaled(12)), 12), GREY),
    "signed TIFF": (tiff(scaled(15).tobytes(), 16, more={339: 2}), GREY),
    "a sensor's white": (tiff(scaled(12).tobytes(), 16, more={281: 4095}), GREY),
    "a mere maximum": (tiff(scaled(16, DARK).tobytes(), 16, more={281: 7 * 257}), DARK),
    "a false maximum": (tiff(scaled(16).tobytes(), 16, more={281: 4095}), GREY),
    "WhiteIsZero, 8 bits": (tiff((~GREY).tobytes(), 8, 0), GREY),
    "WhiteIsZero, 16 bits": (tiff((~scaled(16)).tobytes(), 16, 0), GREY),
    "WhiteIsZero, floats": (tiff((~GREY / np.float32(255)).tobytes(), 32, 0, {339: 3}), GREY),
    "sBIT": (png_with_sbit(scaled(12) << 4, 12), GREY),
    "sBIT, dark and shifted": (png_with_sbit(scaled(12, DARK) << 4, 12), DARK),
    "sBIT, dark and multiplied": (png_with_sbit(np.uint16(scaled(10, DARK) * 64.0616), 10), DARK),
    "10-bit PGM": (pgm(scaled(10), 1023), GREY),
    "4-bit PGM": (pgm(GREY >> 4, 15), (GREY >> 4) * 17),
    "very dark 16-bit PGM": (pgm(GREY, 65535), BLACK),
}


@pytest.mark.parametrize("name", DEPTHS)
def test_a_files_declared_white_is_white(name):
    content, expected = DEPTHS[name]
    for value in brightness_in_every_way(content):
        assert np.array_equal(value, expected)


def test_significant_bits_that_were_left_unscaled_are_scaled():
    picture = read_picture(io.BytesIO(png_with_sbit(scaled(12), 12)))
    assert np.array_equal(odg.brightness(picture), GREY)


def test_mostly_empty_pictures_get_their_likely_cause():
    undeclared = odg(read_picture(io.BytesIO(saved(scaled(12), "PNG")))).sum()
    with pytest.raises(ValueError, match=r"scans: 2 of 3 pictures give no events.*16-bit.*Scale"):
        check_event_counts([undeclared, 0, 9], "scans")
    assert check_event_counts(iter([0, 0, 1, 9]), "scans") == 2
    assert check_event_counts([], "scans") == 0


def tiff_xmp(value, kind):
    tags = TiffImagePlugin.ImageFileDirectory_v2()
    tags.tagtype[700] = kind
    tags[700] = value
    return {"tiffinfo": tags}


def turned_exif_with_a_bad_tag():
    """Pillow reads this but cannot write it back: the resolution is text."""
    entries = struct.pack("<HHIHxx", 274, 3, 1, 3) + struct.pack("<HHI4s", 282, 2, 2, b"x")
    return b"Exif\0\0II*\0\x08\0\0\0\x02\0" + entries + bytes(4)


BLANK = {"exif": b"Exif\0\0" + bytes(12), "dpi": (72, 72)}


@pytest.mark.parametrize(
    ("kind", "options", "turns"),
    [
        ("JPEG", BLANK, 0),
        ("PNG", BLANK, 0),
        ("WEBP", BLANK, 0),
        ("JPEG", {"exif": b"Exif\0\0II*\0\x08", "dpi": (72, 72)}, 0),
        ("JPEG", {"exif": turned_exif_with_a_bad_tag(), "dpi": (72, 72)}, 2),
        ("JPEG", {"xmp": b"\xff\xfe not XML"}, 0),
        ("TIFF", tiff_xmp(b"<x:xmpmeta/>", TiffTags.UNDEFINED), 0),
    ],
)
def test_good_pixels_with_bad_metadata_are_read(kind, options, turns):
    expected = np.rot90(np.asarray(Image.open(io.BytesIO(saved(RGB, kind)))).max(2), turns)
    for value in brightness_in_every_way(saved(RGB, kind, **options)):
        assert np.array_equal(value, expected)


@pytest.mark.parametrize("xmp", [("<x:xmpmeta/>", TiffTags.ASCII), (7, TiffTags.SHORT)])
def test_a_tiff_whose_xmp_is_no_bytes_is_read(xmp, tmp_path):
    (tmp_path / "a.tif").write_bytes(content := saved(RGB, "TIFF", **tiff_xmp(*xmp)))
    for source in (tmp_path / "a.tif", io.BytesIO(content)):
        assert np.array_equal(odg(read_picture(source)), odg(RGB))


@pytest.mark.parametrize("key", ["transparency", "exif", "xmp", "Raw profile type exif"])
def test_a_pngs_text_is_only_text(key):
    text = PngImagePlugin.PngInfo()
    text.add_text(key, "\n\n\nnone")
    assert np.array_equal(odg(read_picture(io.BytesIO(saved(RGB, "PNG", pnginfo=text)))), odg(RGB))


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_transform_gets_the_upright_picture_which_is_not_turned_again(orientation):
    exif = Image.Exif()
    exif[274] = orientation
    for pixels in (RGB, scaled(16)):
        content = saved(pixels, "PNG", exif=exif)
        upright = np.asarray(ImageOps.exif_transpose(Image.open(io.BytesIO(content))))
        pictures = [(read_picture(io.BytesIO(content)), 0)]
        for transform in (None, Image.Image.copy, np.asarray):
            frames, _ = ODGDataset(pictures, odg, image_transform=transform)[0]
            assert np.array_equal(frames, odg(upright))


@pytest.mark.parametrize("suffix", [".avif", ".jp2", ".tga", ".pcx", ".qoi", ".sgi", ".pnm"])
def test_whatever_pillow_reads_is_read(suffix):
    if suffix == ".avif" and "avif" not in features.get_supported():
        pytest.skip("this Pillow has no AVIF")
    assert suffix in picture_suffixes()
    content = saved(RGB, Image.registered_extensions()[suffix])
    expected = odg(np.asarray(Image.open(io.BytesIO(content))))
    assert np.array_equal(odg(read_picture(io.BytesIO(content))), expected)


def test_no_file_goes_to_another_program(monkeypatch):
    started = []
    monkeypatch.setattr(subprocess, "Popen", lambda *arguments, **_: started.append(arguments))
    with pytest.raises(DamagedFileError, match=r"a\.jpg: not a picture in a known format"):
        read_picture(io.BytesIO(saved(RGB, "EPS")), "a.jpg")
    assert not started
    assert not {".eps", ".h5", ".pdf", ".mpg", ".pcd"} & set(picture_suffixes())
