"""From a picture file to its pixels."""

from pathlib import Path
from typing import BinaryIO

from PIL import Image

from .._support.errors import DamagedFileError
from ..odg.brightness import image_pixels

MAX_PIXELS = 80_000_000  # ImageNet's largest picture has about 60 million
# Pillow would hand some other formats, such as EPS, to an outside program.
_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP", "PPM")


def read_picture(source: str | Path | BinaryIO, name: str | None = None) -> Image.Image:
    """Decode a picture file, whatever its extension claims. `name` stands for it in errors."""
    try:
        with Image.open(source, formats=_FORMATS) as image:
            if image.width * image.height > MAX_PIXELS:
                raise ValueError(f"{image.width}×{image.height} is over {MAX_PIXELS:,} pixels")
            image.load()
            image.getexif()
            if image.mode in ("I", "F"):  # no other mode can lack a white level
                image_pixels(image)
    except (FileNotFoundError, PermissionError):
        raise
    except Image.UnidentifiedImageError:
        raise DamagedFileError(f"{name or source}: not a picture in a known format") from None
    except Exception as error:  # Pillow's decoders raise many kinds
        raise DamagedFileError(f"{name or source}: unreadable picture: {error}") from error
    return image
