"""Unpacks a RAR archive of many volumes with one run of an installed program."""

import shutil
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

# Each runs in the target folder, and by default keeps every member inside it. The surest come
# first: bsdtar stops where a RAR 4 volume ends between two files, and some builds of 7-Zip, such
# as Debian's 7zz, lack the RAR decoder.
EXTRACTORS = {
    "unrar": ["x", "-idq", "-o+", "-p-"],
    "unar": ["-quiet", "-force-overwrite", "-no-directory", "-no-recursion"],
    "bsdtar": ["-x", "--no-same-owner", "-f", "-"],
    "7z": ["x", "-y", "-bso0", "-bsp0"],
    "7zz": ["x", "-y", "-bso0", "-bsp0"],
}
# A RAR 5 archive of one file, "a", which holds "RAR".
_TRIAL = bytes.fromhex(
    "526172211a070100532a34450301000177377979100202030403a48302506d7efc00010161524152"
    "19b23a3503050000"
)
_INSTALL = "install unrar from rarlab.com, or try `apt install unar` or `brew install unar`"


def working_extractors(wanted: str | None = None) -> list[str]:
    """Those that unpack a tiny archive, which finds the useless ones before the download."""
    if wanted is not None and wanted not in EXTRACTORS:
        raise ValueError(f"the extractor is one of {', '.join(EXTRACTORS)}, not {wanted!r}")
    installed = list(filter(shutil.which, [wanted] if wanted else EXTRACTORS))
    if not installed:
        raise FileNotFoundError(
            f"unpacking needs {wanted or 'bsdtar, unar, unrar or 7z'}, which is not installed: "
            + _INSTALL
        )
    if working := list(filter(_passes_trial, installed)):
        return working
    raise ChildProcessError(f"the installed {' and '.join(installed)} cannot read RAR: {_INSTALL}")


def _passes_trial(extractor: str) -> bool:
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        (folder / "trial.rar").write_bytes(_TRIAL)
        with suppress(OSError):
            extract(extractor, [folder / "trial.rar"], folder)
            return (folder / "a").read_bytes() == b"RAR"
    return False


def extract(extractor: str, volumes: list[Path], folder: Path) -> None:
    """Unpack `volumes`, which lie side by side, into `folder`."""
    # bsdtar does not look for further volumes, but reads them when they come as one stream.
    is_fed = extractor == "bsdtar"
    command = [extractor, *EXTRACTORS[extractor], *([] if is_fed else [str(volumes[0].absolute())])]
    with tempfile.TemporaryFile() as log:
        with subprocess.Popen(
            command, cwd=folder, bufsize=0, stdin=subprocess.PIPE, stdout=log, stderr=log
        ) as process:
            try:
                _feed(process, volumes if is_fed else [])
                process.wait()
            finally:
                process.kill()  # on SIGTERM, it would otherwise be waited for
        if process.returncode:
            log.seek(max(log.seek(0, 2) - 400, 0))
            said = " ".join(log.read().decode(errors="replace").split())
            raise ChildProcessError(f"status {process.returncode}, {said}")


def _feed(process: subprocess.Popen[bytes], volumes: list[Path]) -> None:
    assert process.stdin
    with suppress(BrokenPipeError), process.stdin:  # its exit status tells why it stopped reading
        for volume in volumes:
            with volume.open("rb") as file:
                shutil.copyfileobj(file, process.stdin)
