"""From whatever a static dataset hands over to its brightness, scaled as the authors scale it."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np
from PIL import ExifTags, Image

from .pixel_kernels import sample_brightest

Picture = Any  # a PIL image, a NumPy array or a torch tensor
ScaledSize = Callable[[int, int], tuple[int, int]]

_CHANNEL_COUNTS = (1, 3, 4)
_ROUNDING_SLACK = 1e-5
# EXIF orientation: whether the stored rows run backwards, the columns do, and the two are swapped.
_ORIENTATIONS = {
    2: (False, True, False),
    3: (True, True, False),
    4: (True, False, False),
    5: (False, False, True),
    6: (True, False, True),
    7: (True, True, True),
    8: (False, True, True),
}
# From this many pixels a row on, cutting out the sampled rows beats copying the whole image.
_PIXELS_WORTH_A_CROP = 10_000


def brightness(picture: Picture, scaled_size: ScaledSize) -> np.ndarray:
    """uint8 max(R, G, B), upright, at the (height, width) that `scaled_size` gives for its own."""
    return _sample(*_pixels_and_grid(picture, scaled_size))


def colours(picture: Picture, scaled_size: ScaledSize) -> np.ndarray:
    """uint8 (height, width, 3): the pixels that `brightness` looks at."""
    pixels, *grid = _pixels_and_grid(picture, scaled_size)
    planes = [_sample(pixels[..., c : c + 1], *grid) for c in range(pixels.shape[2])]
    return np.stack(planes * (3 // len(planes)), axis=2)


def luma(picture: Picture, scaled_size: ScaledSize) -> np.ndarray:
    """The usual grey picture, a weighted sum of `colours`."""
    return np.asarray(Image.fromarray(colours(picture, scaled_size)).convert("L"))


def _pixels_and_grid(picture: Picture, scaled_size: ScaledSize) -> tuple[np.ndarray, ...]:
    """(H, W, 1 or 3) pixels, and the rows and columns of them to sample."""
    if isinstance(picture, Image.Image):
        return _image_pixels_and_grid(picture, scaled_size)
    pixels = _channels_last(_as_array(picture))
    return pixels, *_sampling_grid(pixels.shape[0], pixels.shape[1], scaled_size)


def _sampling_grid(height: int, width: int, scaled_size: ScaledSize) -> tuple[np.ndarray, ...]:
    if height == 0 or width == 0:
        raise ValueError(f"the picture is empty: {width}×{height} pixels")
    return tuple(map(_nearest, (height, width), scaled_size(height, width)))


@lru_cache(maxsize=4096)
def _nearest(source: int, target: int) -> np.ndarray:
    """The source index of each target index. The release was made with this float32 arithmetic."""
    scale = np.float32(source) / np.float32(target)
    indices = (np.arange(target, dtype=np.float32) * scale).astype(np.uint32)
    return np.minimum(indices, np.uint32(source - 1))


def _image_pixels_and_grid(image: Image.Image, scaled_size: ScaledSize) -> tuple[np.ndarray, ...]:
    image.load()  # first, because Pillow turns a TIFF upright itself as it loads
    orientation = image.getexif().get(ExifTags.Base.Orientation, 1)
    flip_rows, flip_columns, swap = _ORIENTATIONS.get(orientation, (False, False, False))
    # Turning the sampling grid is far cheaper than turning the image.
    width, height = image.size
    if swap:
        columns, rows = _sampling_grid(width, height, scaled_size)
    else:
        rows, columns = _sampling_grid(height, width, scaled_size)
    if flip_rows:
        rows = np.uint32(height - 1) - rows
    if flip_columns:
        columns = np.uint32(width - 1) - columns
    if width * height > _PIXELS_WORTH_A_CROP * len(rows) and image.mode not in ("I", "F"):
        strips = [image_pixels(image.crop((0, row, width, row + 1))) for row in rows.tolist()]
        pixels, rows = np.concatenate(strips), np.arange(len(rows), dtype=np.uint32)
    else:
        pixels = image_pixels(image)
    pixels = pixels[..., :3]
    return (pixels.swapaxes(0, 1), columns, rows) if swap else (pixels, rows, columns)


def image_pixels(image: Image.Image) -> np.ndarray:
    """(H, W, 1) or (H, W, 4) pixels, of which the fourth channel means nothing."""
    if image.mode == "I":
        # Pillow keeps both 8-bit and 16-bit pictures in this mode, with no record of which.
        pixels = np.asarray(image)
        if pixels.min() < 0 or pixels.max() > 65535:
            raise ValueError("a mode I picture must hold 8-bit or 16-bit values")
        return pixels.astype(np.uint16 if pixels.max() > 255 else np.uint8)[..., None]
    if image.mode in ("L", "F") or image.mode.startswith("I;16"):
        return _as_array(np.asarray(image))[..., None]
    if image.mode not in ("RGB", "RGBA"):
        image = image.convert("RGBA" if image.mode in ("P", "PA") else "RGB")
    # Pillow holds four bytes a pixel, so asking for four is a plain copy.
    raw = image.tobytes("raw", "RGBX" if image.mode == "RGB" else "RGBA")
    return np.frombuffer(raw, np.uint8).reshape(image.height, image.width, 4)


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
            return (pixels.transpose(1, 2, 0) if first else pixels)[..., :3]
    raise ValueError(
        "expected one picture of shape (H, W), (H, W, C) or (C, H, W) with 1, 3 or 4 channels, "
        f"got {pixels.shape}"
    )


def _sample(pixels: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    value = sample_brightest(pixels, rows, columns)
    if value.dtype == np.uint8:
        return value
    if value.dtype == np.uint16:
        return (value >> 8).astype(np.uint8)  # as Pillow reads 16-bit colour
    return np.rint(value * 255).astype(np.uint8)
