"""From whatever a static dataset hands over to its brightness, scaled as the authors scale it."""

import numpy as np
from PIL import Image

from .geometry import Geometry
from .pixel_kernels import sample_brightest
from .pixels import (
    Picture,
    array_pixels,
    as_levels,
    at_full_depth,
    image_pixels,
    on_grey,
    orientation,
    shown_image,
    white_level,
)
from .sampling import picture_and_crop

# From this many pixels a row on, cutting out the sampled rows beats copying the whole image.
_PIXELS_WORTH_A_CROP = 10_000
_REDUCING_GAP = 3  # a large picture is first averaged down to this many times the result's size


def brightness(picture: Picture, geometry: Geometry) -> np.ndarray:
    """uint8 max(R, G, B), upright and on mid-grey, at the size that `geometry` scales it to."""
    pixels, rows, columns = _pixels_and_grid(picture, geometry)
    value, least_alpha = sample_brightest(pixels, rows, columns)
    if pixels.shape[2] == 4 and least_alpha < white_level(pixels.dtype):
        # Mixing with grey keeps the channels' order, so the brightest alone need be mixed.
        value = on_grey(value, sample_brightest(pixels[..., 3:], rows, columns)[0])
    return as_levels(value)


def colours(picture: Picture, geometry: Geometry) -> np.ndarray:
    """uint8 (height, width, 3): the pixels that `brightness` looks at."""
    pixels, *grid = _pixels_and_grid(picture, geometry)
    planes = [sample_brightest(pixels[..., c : c + 1], *grid)[0] for c in range(pixels.shape[2])]
    return _rgb(np.stack(planes, axis=2))


def luma(picture: Picture, geometry: Geometry) -> np.ndarray:
    """The usual grey picture, a weighted sum of `colours`."""
    return np.asarray(Image.fromarray(colours(picture, geometry)).convert("L"))


def smooth_colours(picture: Picture, geometry: Geometry) -> Image.Image:
    """What `colours` gives, but scaled bicubically."""
    picture, crop = picture_and_crop(picture)
    if not isinstance(picture, Image.Image):
        image = Image.fromarray(_rgb(array_pixels(picture)))
    elif (image := shown_image(picture)).mode != "RGB":
        image = Image.fromarray(_rgb(image_pixels(image)))
    (top, height, rows), (left, width, columns) = crop.spans_on(geometry, *image.size[::-1])
    box = (left, top, min(left + width, image.width), min(top + height, image.height))
    image = image.resize((columns, rows), Image.Resampling.BICUBIC, box, _REDUCING_GAP)
    return image.transpose(Image.Transpose.FLIP_LEFT_RIGHT) if crop.mirror else image


def _rgb(pixels: np.ndarray) -> np.ndarray:
    if pixels.shape[2] == 4:
        pixels = on_grey(pixels[..., :3], pixels[..., 3:])
    levels = as_levels(pixels)
    return levels if levels.shape[2] == 3 else levels.repeat(3, axis=2)


def _pixels_and_grid(picture: Picture, geometry: Geometry) -> tuple[np.ndarray, ...]:
    """(H, W, 1, 3 or 4) pixels, and the rows and columns of them to sample."""
    picture, crop = picture_and_crop(picture)
    if not isinstance(picture, Image.Image):
        pixels = array_pixels(picture)
        return pixels, *crop.grid(geometry, *pixels.shape[:2])
    # Turning the sampling grid is far cheaper than turning the image.
    turn = orientation(picture)
    image, swap = at_full_depth(picture), turn >= 5
    width, height = image.size
    if swap:
        columns, rows = crop.grid(geometry, width, height)
    else:
        rows, columns = crop.grid(geometry, height, width)
    if turn in (3, 4, 6, 7):
        rows = np.uint32(height - 1) - rows
    if turn in (2, 3, 7, 8):
        columns = np.uint32(width - 1) - columns
    if width * height > _PIXELS_WORTH_A_CROP * len(rows):
        strips = [image.crop((0, row, width, row + 1)) for row in rows.tolist()]
        pixels = np.concatenate([image_pixels(strip) for strip in strips])
        rows = np.arange(len(rows), dtype=np.uint32)
    else:
        pixels = image_pixels(image)
    return (pixels.swapaxes(0, 1), columns, rows) if swap else (pixels, rows, columns)
