"""From a picture file to its pixels."""

import struct
from contextlib import suppress
from pathlib import Path
from typing import IO, BinaryIO

import numpy as np
from PIL import Image, ImageFile, TiffImagePlugin

from .._support.errors import DamagedFileError
from ..odg.pixels import at_full_depth, orientation

MAX_PIXELS = 80_000_000  # ImageNet's largest picture has about 60 million
# Pillow hands the first three to an outside program (IPTC can wrap EPS), and only names the rest.
_NOT_READ = frozenset(("EPS", "IPTC", "WMF", "BUFR", "GRIB", "HDF5", "MPEG", "PALM", "PDF"))
# Pillow knows these too, but a file so named is usually something else, such as a point cloud.
_OTHER_SUFFIXES = frozenset(
    (".bw", ".fit", ".flc", ".fli", ".ftc", ".ftu", ".gbr", ".icb", ".im", ".msp", ".pcd", ".vda",
     ".vst")
)  # fmt: skip


def picture_suffixes() -> tuple[str, ...]:
    """How the names of picture files end, in lower case. Pillow's plugins add theirs."""
    return tuple(
        suffix
        for suffix, kind in Image.registered_extensions().items()
        if kind not in _NOT_READ and suffix not in _OTHER_SUFFIXES
    )


def read_picture(source: str | Path | BinaryIO, name: str | None = None) -> Image.Image:
    """Decode a picture file, whatever its extension claims. `name` stands for it in errors."""
    try:
        with _open(source) as image:
            if image.width * image.height > MAX_PIXELS:
                raise ValueError(f"{image.width}×{image.height} is over {MAX_PIXELS:,} pixels")
            is_deep_png = image.format == "PNG" and image.mode.startswith("I")
            bits = _significant_bits(image.fp) if is_deep_png and image.fp else 16
            orientation(image)  # loads it, and reads what needs the open file
            if isinstance(image.info.get("transparency"), str):  # a PNG's text of that name
                del image.info["transparency"]
            return at_full_depth(image, _unscaled_white(image, bits))
    except (FileNotFoundError, PermissionError, MemoryError):  # no fault of the picture's
        raise
    except Image.UnidentifiedImageError:
        raise DamagedFileError(f"{name or source}: not a picture in a known format") from None
    except Exception as error:  # Pillow's decoders raise many kinds
        raise DamagedFileError(f"{name or source}: unreadable picture: {error}") from error


def _open(source: str | Path | BinaryIO) -> ImageFile.ImageFile:
    Image.init()
    formats = ["JPEG", "PNG", *(kind for kind in Image.ID if kind not in _NOT_READ)]
    try:
        return Image.open(source, formats=formats)
    except Image.UnidentifiedImageError:
        if not isinstance(source, str | Path):
            source.seek(0)
        with suppress(SyntaxError):
            return _TiffWithoutXmp(source)
        raise


class _TiffWithoutXmp(TiffImagePlugin.TiffImageFile):
    """Pillow refuses a whole TIFF whose XMP is stored as text or numbers."""

    def getexif(self) -> Image.Exif:
        self.info["xmp"] = b""
        return super().getexif()


def _significant_bits(png: IO[bytes]) -> int:
    """What the sBIT chunk, which Pillow drops, says of a 16-bit grey PNG."""
    position = 8
    while True:
        png.seek(position)
        length, kind, bits = struct.unpack(">I4sB", png.read(9))
        if kind in (b"sBIT", b"IDAT"):
            return bits if kind == b"sBIT" else 16
        position += length + 12


def _unscaled_white(image: Image.Image, bits: int) -> int | None:
    """PNG wants the significant bits at the top, but some writers leave them at the bottom."""
    if not 0 < bits < 16:
        return None
    pixels, white = np.asarray(image).astype(np.int64), 2**bits - 1
    # Shifting, repeating the bits and multiplying all stay within 1 above the exact product.
    is_scaled = (pixels <= (pixels >> (16 - bits)) * 65535 // white + 1).all()
    return white if pixels.max() <= white and not is_scaled else None
