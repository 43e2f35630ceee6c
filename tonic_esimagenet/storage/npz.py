"""`.npz` files through libdeflate, which inflates several times faster than `np.load`'s zlib."""

import io
import math
import re
import struct
import zipfile
from collections.abc import Sequence

import deflate
import numpy as np

_LOCAL_HEADER = struct.Struct("<26xHH")  # ends with the lengths of the name and the extra field
_HEADER_ROOM = 4096
# NumPy's own reader compiles this header as Python, which takes a quarter of the whole read.
_ARRAY_HEADER = re.compile(
    rb"\x93NUMPY(?:\x01\x00..|[\x02\x03]\x00....)\{'descr': '([<>|][biuf][1248])', "
    rb"'fortran_order': (True|False), 'shape': \(([\d, ]*)\), \} *\n",
    re.DOTALL,
)


def read_npz(path: str, keys: Sequence[str], max_bytes: int) -> list[np.ndarray]:
    """The numeric arrays `keys`, each at most `max_bytes` long. Damage raises `ValueError`."""
    most = len(keys) * 2 * (max_bytes + _HEADER_ROOM)
    with open(path, "rb", buffering=0) as file:  # noqa: PTH123  A Path costs 1 % of the read.
        if file.seek(0, io.SEEK_END) > most:
            raise ValueError(f"the file is over {most:,} bytes, more than a sample can need")
        file.seek(0)
        content = file.read()
    if not content:
        raise ValueError("the file is empty")
    try:
        members = zipfile.ZipFile(io.BytesIO(content)).NameToInfo
        for key in keys:
            if f"{key}.npy" not in members:
                raise ValueError(f"it holds no array {key!r}")
        return [_array(_inflate(content, members[f"{key}.npy"], max_bytes)) for key in keys]
    except (zipfile.BadZipFile, NotImplementedError, struct.error, deflate.DeflateError) as error:
        raise ValueError(f"cut off, corrupt or not an .npz file ({error})") from error


def _inflate(content: bytes, member: zipfile.ZipInfo, max_bytes: int) -> bytes | bytearray:
    if member.file_size > max_bytes + _HEADER_ROOM:
        raise ValueError(
            f"{member.filename} declares {member.file_size:,} bytes, more than a sample can need"
        )
    if not 0 <= member.header_offset < len(content):
        raise ValueError(f"{member.filename} starts outside the file")
    name_and_extra = sum(_LOCAL_HEADER.unpack_from(content, member.header_offset))
    start = member.header_offset + _LOCAL_HEADER.size + name_and_extra
    data = content[start : start + member.compress_size]
    if member.compress_type != zipfile.ZIP_STORED:
        data = deflate.deflate_decompress(data, member.file_size)
    if deflate.crc32(data) != member.CRC:
        raise ValueError(f"{member.filename} fails its checksum")
    return data


def _array(data: bytes | bytearray) -> np.ndarray:
    header = _ARRAY_HEADER.match(data)
    if not header or header[1][1:] in (b"f1", b"b2", b"b4", b"b8"):
        raise ValueError("it holds something other than an array of numbers")
    dtype = np.dtype(header[1].decode())
    shape = [int(length) for length in header[3].replace(b",", b" ").split()]
    if math.prod(shape) * dtype.itemsize != len(data) - header.end():
        raise ValueError(f"an array's declared shape {tuple(shape)} does not fit its data")
    array = np.frombuffer(data, dtype, offset=header.end())
    return array.reshape(shape, order="F" if header[2] == b"True" else "C")
