"""`.npz` files, read with libdeflate and written with ISA-L: each is several times zlib's speed."""

import io
import math
import re
import struct
import zipfile
from collections.abc import Mapping, Sequence

import deflate
import numpy as np
from isal import isal_zlib

_LOCAL_HEADER = struct.Struct("<26xHH")  # ends with the lengths of the name and the extra field
_HEADER_ROOM = 4096
_MEMBER = struct.Struct("<5H3I2H")  # the fields that a zip's two headers of a member share
_FIRST_OF_1980 = 0x21
# A fresh Huffman table this often follows the rows down the picture, and matches zlib's size.
_BLOCK_BYTES = 16_384
# NumPy's own reader compiles this header as Python, which takes a quarter of the whole read.
_ARRAY_HEADER = re.compile(
    rb"\x93NUMPY(?:\x01\x00..|[\x02\x03]\x00....)\{'descr': '([<>|][biuf][1248])', "
    rb"'fortran_order': (True|False), 'shape': \(([\d, ]*)\), \} *\n",
    re.DOTALL,
)


def npz_bytes(arrays: Mapping[str, np.ndarray], comment: bytes = b"") -> bytes:
    """The content of a compressed `.npz`. `zipfile` cannot take data that is already deflated."""
    body = directory = b""
    for key, array in arrays.items():
        name, plain = f"{key}.npy".encode(), _npy_bytes(array)
        if len(plain) >= 2**31:
            raise ValueError(f"{key} takes over 2 GiB: use the packed format or a smaller size")
        data = _deflate(plain)
        member = _MEMBER.pack(
            20, 0, zipfile.ZIP_DEFLATED, 0, _FIRST_OF_1980,
            deflate.crc32(plain), len(data), len(plain), len(name), 0,
        )  # fmt: skip
        directory += b"PK\1\2\x14\0" + member + struct.pack("<10xI", len(body)) + name
        body = b"".join((body, b"PK\3\4", member, name, data))
    end = struct.pack("<4x2H2IH", len(arrays), len(arrays), len(directory), len(body), len(comment))
    return b"".join((body, directory, b"PK\5\6", end, comment))


def _npy_bytes(array: np.ndarray) -> bytes:
    header = f"{{'descr': '{array.dtype.str}', 'fortran_order': False, 'shape': {array.shape}, }}"
    return b"\x93NUMPY\1\0\x76\0" + header.ljust(0x75).encode() + b"\n" + array.tobytes()


def _deflate(plain: bytes) -> bytes:
    stream, view = isal_zlib.compressobj(1, wbits=-15), memoryview(plain)
    blocks = [
        stream.compress(view[start : start + _BLOCK_BYTES]) + stream.flush(isal_zlib.Z_FULL_FLUSH)
        for start in range(0, len(plain), _BLOCK_BYTES)
    ]
    return b"".join([*blocks, stream.flush()])


def read_npz(
    path: str, keys: Sequence[str], max_bytes: int, comment: bytes = b""
) -> list[np.ndarray]:
    """The numeric arrays `keys`, each at most `max_bytes` long. Damage raises `ValueError`.

    The archive must carry `comment`, which stands for the settings that it was made with.
    """
    most = len(keys) * 2 * (max_bytes + _HEADER_ROOM)
    with open(path, "rb", buffering=0) as file:  # noqa: PTH123  A Path costs 1 % of the read.
        if file.seek(0, io.SEEK_END) > most:
            raise ValueError(f"the file is over {most:,} bytes, more than a sample can need")
        file.seek(0)
        content = file.read()
    if not content:
        raise ValueError("the file is empty")
    try:
        archive = zipfile.ZipFile(io.BytesIO(content))
        if archive.comment != comment:
            raise ValueError(
                "it was made with other ODG settings: it belongs to another dataset, or the "
                "dataset's es-imagenet.json is missing"
            )
        members = archive.NameToInfo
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
    data: bytes | bytearray = content[start : start + member.compress_size]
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
