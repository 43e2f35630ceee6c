"""What a picture's numbers mean: which way is up, which value is white, and what shows through."""

from typing import Any

import numpy as np
from PIL import ExifTags, Image

Picture = Any  # a PIL image, a NumPy array or a torch tensor

MID_GREY = 128  # on it, black, white and every pure colour give events
_CHANNEL_COUNTS = (1, 3, 4)
_ROUNDING_SLACK = 1e-5
_SENSOR_WHITES = [2**bits - 1 for bits in range(9, 16)]
_Tag, _Turn = ExifTags.Base, Image.Transpose
_TURNS = {
    2: _Turn.FLIP_LEFT_RIGHT, 3: _Turn.ROTATE_180, 4: _Turn.FLIP_TOP_BOTTOM, 5: _Turn.TRANSPOSE,
    6: _Turn.ROTATE_270, 7: _Turn.TRANSVERSE, 8: _Turn.ROTATE_90,
}  # fmt: skip
_METADATA = ("exif", "Raw profile type exif", "xmp", "XML:com.adobe.xmp")


def orientation(image: Image.Image) -> int:
    """Load the image, and give its EXIF orientation: 1, as stored, if that cannot be read."""
    if not isinstance(image.info.get("xmp", b""), bytes):
        image.info["xmp"] = b""  # some versions of Pillow open such a TIFF, but fail to load it
    image.load()  # first, because Pillow turns a TIFF upright itself as it loads
    try:
        value = image.getexif().get(_Tag.Orientation)
        return int(value) if value in _TURNS else 1  # type: ignore[arg-type]
    except Exception:  # Pillow's parsers raise many kinds
        return 1


def as_shown(picture: Picture) -> Picture:
    """The picture upright, opaque and at full depth, for code that would drop what says so."""
    if not isinstance(picture, Image.Image):
        return _opaque_array(picture)
    image = shown_image(picture)
    image = image.copy() if image is picture else image
    image.info = {key: value for key, value in image.info.items() if key not in _METADATA}
    return image


def shown_image(picture: Image.Image) -> Image.Image:
    """Only the pixels of `as_shown`: the picture itself, if they are right already."""
    turn = _TURNS.get(orientation(picture))
    image = at_full_depth(picture)
    if image.has_transparency_data:
        is_grey = image.mode in ("1", "L", "LA", "La")
        pixels = image_pixels(image)
        image = Image.fromarray(on_grey(pixels[..., :3], pixels[..., 3:]))
        image = image.convert("L") if is_grey else image
    return image if turn is None else image.transpose(turn)


def _opaque_array(picture: Picture) -> Picture:
    shape = tuple(getattr(picture, "shape", ()))
    if len(shape) != 3 or 4 not in shape[::2]:
        return picture
    try:
        pixels = array_pixels(picture)
    except (TypeError, ValueError):  # the caller's transform has yet to make a picture of it
        return picture
    opaque = on_grey(pixels[..., :3], pixels[..., 3:])
    opaque = np.ascontiguousarray(opaque.transpose(2, 0, 1) if shape[0] == 4 else opaque)
    return picture.new_tensor(opaque) if hasattr(picture, "detach") else opaque


def white_level(dtype: np.dtype) -> int:
    return 1 if dtype.kind == "f" else 256**dtype.itemsize - 1


def on_grey(colour: np.ndarray, alpha: np.ndarray) -> np.ndarray:
    """`colour` laid on mid-grey, in its own dtype. An opaque pixel keeps its value exactly."""
    white = white_level(colour.dtype)
    share = alpha / np.float32(white)
    mixed = colour * share + (1 - share) * np.float32(MID_GREY * white / 255)
    return (mixed if white == 1 else np.rint(mixed)).astype(colour.dtype)


def as_levels(pixels: np.ndarray) -> np.ndarray:
    """uint8 from uint8, uint16 or floats."""
    if pixels.dtype == np.uint8:
        return pixels
    if pixels.dtype == np.uint16:
        return (pixels >> 8).astype(np.uint8)  # as Pillow reads 16-bit colour
    return np.rint(pixels * 255).astype(np.uint8)


def at_full_depth(image: Image.Image, white: int | None = None) -> Image.Image:
    """A grey image of over 8 bits with its file's white, or `white`, at the top of its range.

    Pillow does this itself up to 8 bits. Any other image is returned as it is.
    """
    if image.mode != "F" and image.mode.partition(";")[0] != "I":
        return image
    tags, pixels = getattr(image, "tag_v2", {}), np.asarray(image)
    if image.mode == "F":
        shown, top = array_pixels(pixels)[..., 0], 1
    else:
        if pixels.size and (pixels.min() < 0 or pixels.max() > 65535):
            raise ValueError("a mode I picture must hold 8-bit or 16-bit values")
        white, top = white or _declared_white(image, tags, int(pixels.max(initial=0))), 65535
        shown = (pixels if white == top else np.rint(pixels * (top / white))).astype(np.uint16)
        if "transparency" in image.info:
            shown[pixels == image.info["transparency"]] = MID_GREY * 257
    if tags.get(_Tag.PhotometricInterpretation) == 0:  # WhiteIsZero
        shown = top - shown
    result = Image.fromarray(shown)
    result.info = {key: value for key, value in image.info.items() if key != "transparency"}
    return result


def _declared_white(image: Image.Image, tags: Any, brightest: int) -> int:
    bits = tags.get(_Tag.BitsPerSample, (32,))[0]
    if bits <= 16:
        # To TIFF, MaxSampleValue is a mere statistic. Cameras put their sensor's white there.
        most = tags.get(_Tag.MaxSampleValue, (0,))[0]
        is_signed = image.mode == "I"
        return most if most in _SENSOR_WHITES and brightest <= most else 2 ** (bits - is_signed) - 1
    # Pillow keeps both 8-bit and 16-bit values in mode I. These two formats' are 16-bit.
    is_8_bit = image.mode == "I" and image.format not in ("PNG", "PPM") and brightest <= 255
    return 255 if is_8_bit else 65535


def image_pixels(image: Image.Image) -> np.ndarray:
    """(H, W, 1, 3 or 4) pixels of a result of `at_full_depth`. The fourth channel is alpha."""
    if image.has_transparency_data:
        image = image.convert("LA") if image.mode == "La" else image
        mode, layout, channels = "RGBA", "RGBA", 4
    elif image.mode in ("L", "I;16", "F"):
        return np.asarray(image)[..., None]
    elif image.mode == "P":  # which becomes RGBA faster than RGB
        mode, layout, channels = "RGBA", "RGBA", 3
    else:
        # Pillow holds four bytes a pixel, so asking for four is a plain copy.
        mode, layout, channels = "RGB", "RGBX", 3
    raw = (image if image.mode == mode else image.convert(mode)).tobytes("raw", layout)
    return np.frombuffer(raw, np.uint8).reshape(image.height, image.width, 4)[..., :channels]


def array_pixels(picture: Picture) -> np.ndarray:
    """(H, W, 1, 3 or 4) uint8, uint16, float32 or float64 pixels of an array or a tensor."""
    return _channels_last(_as_array(picture))


def _as_array(picture: Picture) -> np.ndarray:
    """uint8, uint16, float32 or float64 pixels, with floats checked to lie in 0..1."""
    if hasattr(picture, "detach"):  # a torch tensor; NumPy has no bfloat16
        is_half = picture.is_floating_point() and picture.element_size() < 4
        picture = (picture.float() if is_half else picture).numpy(force=True)
    if not isinstance(picture, np.ndarray):
        raise TypeError(
            f"expected a PIL image, a NumPy array or a torch tensor, got {type(picture).__name__}"
        )
    pixels = np.asarray(picture)
    kind, size = pixels.dtype.kind, pixels.dtype.itemsize
    if kind == "b":
        return pixels * np.uint8(255)
    if kind == "u" and size <= 2:
        return pixels.astype(f"u{size}", copy=False)
    if kind != "f":
        raise TypeError(
            f"a picture of dtype {pixels.dtype} has no known white level: "
            "convert it to uint8, uint16 or floats in 0..1"
        )
    pixels = pixels.astype(np.float32 if size <= 4 else np.float64, copy=False)
    low, high = (pixels.min(), pixels.max()) if pixels.size else (0, 0)
    if np.isnan(low):
        raise ValueError("the picture holds NaN")
    if low < -_ROUNDING_SLACK or high > 1 + _ROUNDING_SLACK:
        raise ValueError(
            f"a float picture must lie in 0..1, but spans {low:.4g}..{high:.4g}: "
            "leave out any Normalize before ODG, and divide 0..255 values by 255"
        )
    return pixels


def _channels_last(pixels: np.ndarray) -> np.ndarray:
    if pixels.ndim == 2:
        return pixels[..., None]
    if pixels.ndim == 3:
        first, last = pixels.shape[0] in _CHANNEL_COUNTS, pixels.shape[2] in _CHANNEL_COUNTS
        if first and last:
            raise ValueError(
                f"the shape {pixels.shape} is ambiguous: the channels may come first or last. "
                "Pass the picture as a PIL image"
            )
        if first or last:
            return pixels.transpose(1, 2, 0) if first else pixels
    raise ValueError(
        "expected one picture of shape (H, W), (H, W, C) or (C, H, W) with 1, 3 or 4 channels, "
        f"got {pixels.shape}"
    )
