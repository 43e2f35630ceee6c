"""`es-imagenet.json`: how a converted or packed dataset was made, and whether it is finished."""

import json
import zlib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from .._support.atomic import atomic_write
from .._support.errors import DamagedFileError, Skipped
from ..odg.transform import ODG

MANIFEST_NAME = "es-imagenet.json"
VERSION = 1
MAX_MANIFEST_BYTES = 2**29

Layout = Literal["npz", "packed"]


@dataclass(frozen=True)
class Manifest:
    """The description of a dataset, and the report that `convert` and `pack` give."""

    layout: Layout
    odg: ODG
    class_ids: list[str]
    source: str  # digests of what it was made from: its listing, and once finished its content
    has_picture_sizes: bool = True
    finished: bool = False
    samples: dict[str, int] = field(default_factory=dict)  # by split
    index_checksums: dict[str, int] = field(default_factory=dict)  # of each split's index or list
    skipped: list[Skipped] = field(default_factory=list)
    # Only in a report, not in the file:
    empty: int = 0  # samples without events
    repaired: int = 0  # samples that were made again

    @property
    def listing_digest(self) -> str:
        return self.source.partition(" ")[0]

    @property
    def content_digest(self) -> str:
        return self.source.partition(" ")[2]

    @property
    def failed(self) -> list[Skipped]:
        return [entry for entry in self.skipped if entry.failed]


def write_manifest(folder: Path, manifest: Manifest) -> None:
    content = {"version": VERSION, **vars(manifest), "odg": manifest.odg.settings}
    del content["empty"], content["repaired"]
    content["skipped"] = [entry._asdict() for entry in manifest.skipped]
    content["checksum"] = _checksum(content)
    lines = (f" {json.dumps(key)}: {_dump(key, value)}" for key, value in content.items())
    with atomic_write(folder / MANIFEST_NAME) as file:
        file.write(("{\n" + ",\n".join(lines) + "\n}\n").encode())


def read_manifest(folder: Path) -> Manifest | None:
    """The folder's manifest, or None if it has none, as the authors' releases do not."""
    path = folder / MANIFEST_NAME
    if not path.exists():
        return None
    try:
        if path.stat().st_size > MAX_MANIFEST_BYTES:
            raise ValueError(f"it is over {MAX_MANIFEST_BYTES:,} bytes")
        content = json.loads(path.read_bytes())
        version = content["version"]
        if version <= VERSION:
            return _parse(content)
    except (ValueError, TypeError, KeyError, RecursionError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise DamagedFileError(f"{path}: not a readable manifest: {cause}") from error
    raise ValueError(
        f"{path} has format version {version}, and this release reads up to {VERSION}: "
        "upgrade tonic-esimagenet"
    )


def _parse(content: dict[str, Any]) -> Manifest:
    if content.pop("checksum") != _checksum(content):
        raise ValueError("it fails its checksum, so it was edited or damaged")
    del content["version"]
    content["odg"] = ODG(**content["odg"])
    content["skipped"] = [Skipped(**entry) for entry in content["skipped"]]
    return Manifest(**content)


def _checksum(content: dict[str, Any]) -> int:
    return zlib.crc32(json.dumps(content, sort_keys=True).encode())


def _dump(key: str, value: Any) -> str:
    """People read the list of skipped files, so each gets its own line."""
    if key == "skipped" and value:
        return "[\n  " + ",\n  ".join(map(json.dumps, value)) + "\n ]"
    return json.dumps(value)
