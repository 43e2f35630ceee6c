"""Writes real RAR archives of many volumes, in versions 4 and 5, with their files stored."""

import struct
from zlib import crc32

_FILE_MODE, _LINK_MODE = 0o100644, 0o120777


def rar_volumes(files, room, version=5):
    """Volumes of at most `room` bytes of data. A `str` in place of bytes is a link's target."""
    volumes, left = [[]], room
    for name, content in files.items():
        is_link = isinstance(content, str)
        data = (content.encode() if version == 4 else b"") if is_link else content
        start = 0
        while True:
            if left == 0:
                volumes.append([])
                left = room
            piece = data[start : start + left]
            before, after = start > 0, start + len(piece) < len(data)
            checksum = crc32(piece if after else data)
            header = _file4 if version == 4 else _file5
            link = content.encode() if is_link else None
            volumes[-1].append(
                header(name.encode(), len(data), len(piece), checksum, before, after, link) + piece
            )
            start, left = start + len(piece), left - len(piece)
            if not after:
                break
    wrap = _volume4 if version == 4 else _volume5
    return [wrap(n, b"".join(body), n + 1 < len(volumes)) for n, body in enumerate(volumes)]


def _block4(kind, flags, fields=b""):
    block = struct.pack("<BHH", kind, flags, 7 + len(fields)) + fields
    return struct.pack("<H", crc32(block) & 0xFFFF) + block


def _file4(name, size, stored, checksum, before, after, link):
    mode = _LINK_MODE if link else _FILE_MODE
    fields = struct.pack(
        "<IIBIIBBHI", stored, size, 3, checksum, 0x50210000, 20, 48, len(name), mode
    )
    return _block4(0x74, 0x8000 | before | after << 1, fields + name.replace(b"/", b"\\"))


def _volume4(number, body, has_next):
    main = _block4(0x73, 0x11 | (number == 0) << 8, bytes(6))
    return b"Rar!\x1a\x07\x00" + main + body + _block4(0x7B, 0x4000 | has_next)


def _numbers(*values):
    encoded = bytearray()
    for value in values:
        while value > 127:
            encoded.append(value & 127 | 128)
            value >>= 7
        encoded.append(value)
    return bytes(encoded)


def _block5(fields):
    block = _numbers(len(fields)) + fields
    return struct.pack("<I", crc32(block)) + block


def _file5(name, size, stored, checksum, before, after, link):
    record = _numbers(5, 1, 0, len(link)) + link if link else b""
    extra = _numbers(len(record)) + record if link else b""
    sizes = (len(extra), stored) if link else (stored,)
    flags = 2 | bool(link) | before << 3 | after << 4
    fields = _numbers(2, flags, *sizes, 4, size, _LINK_MODE if link else _FILE_MODE)
    return _block5(fields + struct.pack("<I", checksum) + _numbers(0, 1, len(name)) + name + extra)


def _volume5(number, body, has_next):
    main = _block5(_numbers(1, 0, 3, number) if number else _numbers(1, 0, 1))
    return b"Rar!\x1a\x07\x01\x00" + main + body + _block5(_numbers(5, 0, has_next))
