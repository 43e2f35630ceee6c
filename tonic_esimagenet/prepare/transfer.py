"""One volume over HTTP: resumed, retried and checked."""

import hashlib
import re
import ssl
import sys
import time
from dataclasses import dataclass
from email.utils import mktime_tz, parsedate_tz
from itertools import chain
from pathlib import Path

import requests

from .._support.atomic import PARTIAL_SUFFIX
from .._support.errors import DamagedFileError, causes
from .._support.workers import Progress

TIMEOUT_SECONDS = 60
RETRY_PAUSES = (1, 2, 5, 10, 30, 60, 120)  # seconds; an attempt that gains bytes starts them anew
LONGEST_PAUSE = 3600  # that a server may ask for

_BLOCK_BYTES = 1 << 16
_RAR_SIGNATURE = b"Rar!\x1a\x07"
_WORTH_A_RETRY = (408, 429)
_BAD_ADDRESS = ValueError  # as requests' MissingSchema, InvalidSchema and InvalidURL are
_BROKEN_OFF = (TimeoutError, ConnectionResetError, ssl.SSLEOFError)


class _NoVolumeError(requests.RequestException):
    """A page in place of the file: a busy server's, or one at a wrong address."""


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


@dataclass
class Fetcher:
    progress: bool
    has_answered: bool = False  # until then, a server that is not there means a wrong address

    def fetch(self, url: str, path: Path, md5: str) -> None:
        """Download a RAR volume to `path`, which appears only once its sum is right."""
        for _ in range(2):  # what an earlier run left may be the cause of a wrong sum
            self._fetch_with_retries(url, path)
            self.has_answered = True
            if not (mismatch := md5_mismatch(partial_path(path), md5)):
                partial_path(path).replace(path)
                return
            partial_path(path).unlink()
        raise DamagedFileError(f"{path}: downloaded twice from {url}, and {mismatch}")

    def _fetch_with_retries(self, url: str, path: Path) -> None:
        failures = 0
        while True:
            held = bytes_held(path)
            try:
                return _fetch_rest(url, path, held, self.progress)
            except requests.RequestException as error:
                failures = 0 if bytes_held(path) > held else failures
                self.has_answered |= bytes_held(path) > held or error.response is not None
                asked = _retry_after(error.response)
                if self._is_final(error) or failures == len(RETRY_PAUSES) or asked > LONGEST_PAUSE:
                    when = f" in {asked / 60:,.0f} minutes, as the server asks," * (asked > 60)
                    raise ConnectionError(
                        f"could not download {path.name} ({error}): run this again{when} to go "
                        f"on, or fetch {url} by hand and put it in {path.parent}"
                    ) from error
                if asked > RETRY_PAUSES[failures] and self.progress:
                    Progress.write(f"Waiting {asked:,.0f} s, as the server asks", sys.stderr)
                time.sleep(max(RETRY_PAUSES[failures], asked))
                failures += 1
            except OSError as error:  # a failed write does not name its file
                raise OSError(error.errno, error.strerror or error, str(path)) from error

    def _is_final(self, error: requests.RequestException) -> bool:
        """Whether waiting cannot help."""
        if error.response is not None:
            status = error.response.status_code
            return status < 500 and status not in _WORTH_A_RETRY
        reasons = list(causes(error))
        if isinstance(error, _BAD_ADDRESS) or _any_is(reasons, ssl.SSLCertVerificationError):
            return True
        is_passing = self.has_answered or _any_is(reasons, _BROKEN_OFF)
        return isinstance(error, requests.ConnectionError | _NoVolumeError) and not is_passing


def _any_is(errors: list[BaseException], kinds: type | tuple[type, ...]) -> bool:
    return any(isinstance(error, kinds) for error in errors)


def _retry_after(response: requests.Response | None) -> float:
    """The seconds that the server asks for, as a number or as a date."""
    asked = "" if response is None else response.headers.get("Retry-After", "").strip()
    if date := parsedate_tz(asked):
        return mktime_tz(date) - time.time()
    return float(asked) if asked.isdecimal() else 0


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
            raise _NoVolumeError(f"the server sent {kind}, not a RAR volume")
        length = response.headers.get("Content-Length", "")
        total = start + int(length) if length.isdecimal() else None
        bar = Progress(path.name, total, progress, initial=start, unit="B", unit_scale=True)
        # Written over, not truncated: a second break must not cost what is already there.
        with bar, partial_path(path).open("r+b" if held else "wb") as file:
            file.seek(start)
            for block in chain([first], blocks):
                bar.update(file.write(block))
