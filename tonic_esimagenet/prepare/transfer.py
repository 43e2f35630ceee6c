"""One volume over HTTP: resumed, retried and checked."""

import hashlib
import re
import time
from itertools import chain
from pathlib import Path

import requests

from .._support.atomic import PARTIAL_SUFFIX
from .._support.errors import DamagedFileError
from .._support.workers import Progress

TIMEOUT_SECONDS = 60
RETRY_PAUSES = (1, 2, 5, 10, 30, 60, 120)  # seconds; an attempt that gains bytes starts them anew

_BLOCK_BYTES = 1 << 16
_RAR_SIGNATURE = b"Rar!\x1a\x07"
_WORTH_A_RETRY = (408, 429)


def partial_path(path: Path) -> Path:
    return path.with_name(path.name + PARTIAL_SUFFIX)


def bytes_held(path: Path) -> int:
    """How much of `path` an earlier download left."""
    return partial_path(path).stat().st_size if partial_path(path).exists() else 0


def md5_mismatch(path: Path, expected: str) -> str | None:
    """What is wrong with the file's MD5 sum, if anything."""
    with path.open("rb") as file:
        found = hashlib.file_digest(file, lambda: hashlib.md5(usedforsecurity=False)).hexdigest()
    return None if found == expected else f"its MD5 sum is {found}, but should be {expected}"


def fetch(url: str, path: Path, md5: str, progress: bool) -> None:
    """Download a RAR volume to `path`, which appears only once its sum is right."""
    for _ in range(2):  # what an earlier run left may be the cause of a wrong sum
        _fetch_with_retries(url, path, progress)
        if not (mismatch := md5_mismatch(partial_path(path), md5)):
            partial_path(path).replace(path)
            return
        partial_path(path).unlink()
    raise DamagedFileError(f"{path}: downloaded twice from {url}, and {mismatch}")


def _fetch_with_retries(url: str, path: Path, progress: bool) -> None:
    failures = 0
    while True:
        held = bytes_held(path)
        try:
            return _fetch_rest(url, path, held, progress)
        except requests.RequestException as error:
            status = 500 if error.response is None else error.response.status_code
            is_final = 400 <= status < 500 and status not in _WORTH_A_RETRY
            failures = 0 if bytes_held(path) > held else failures
            if is_final or failures == len(RETRY_PAUSES):
                raise ConnectionError(
                    f"could not download {path.name} ({error}): run this again to go on, or "
                    f"fetch {url} by hand and put it in {path.parent}"
                ) from error
            time.sleep(RETRY_PAUSES[failures])
            failures += 1


def _fetch_rest(url: str, path: Path, held: int, progress: bool) -> None:
    headers = {"Accept-Encoding": "identity"} | ({"Range": f"bytes={held}-"} if held else {})
    with requests.get(url, headers=headers, stream=True, timeout=TIMEOUT_SECONDS) as response:
        if held and response.status_code == requests.codes.range_not_satisfiable:
            return  # nothing is left to fetch
        response.raise_for_status()
        start = 0  # a server may ignore Range
        if response.status_code == requests.codes.partial_content:
            sent = re.match(r"bytes (\d+)-", response.headers.get("Content-Range", ""))
            if not sent or (start := int(sent[1])) > held:
                raise requests.RequestException("the server sent another part than was asked for")
        blocks = response.iter_content(_BLOCK_BYTES)
        first = next(blocks, b"")
        if start == 0 and not (first and _RAR_SIGNATURE.startswith(first[:6])):
            kind = response.headers.get("Content-Type", "something else")
            raise requests.RequestException(f"the server sent {kind}, not a RAR volume")
        length = response.headers.get("Content-Length", "")
        total = start + int(length) if length.isdecimal() else None
        bar = Progress(path.name, total, progress, initial=start, unit="B", unit_scale=True)
        # Written over, not truncated: a second break must not cost what is already there.
        with bar, partial_path(path).open("r+b" if held else "wb") as file:
            file.seek(start)
            for block in chain([first], blocks):
                bar.update(file.write(block))
