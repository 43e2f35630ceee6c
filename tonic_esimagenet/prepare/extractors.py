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


def find_extractor(wanted: str | None = None) -> str:
    if wanted is not None and wanted not in EXTRACTORS:
        raise ValueError(f"the extractor is one of {', '.join(EXTRACTORS)}, not {wanted!r}")
    for name in [wanted] if wanted else EXTRACTORS:
        if shutil.which(name):
            return name
    raise FileNotFoundError(
        f"unpacking needs {wanted or 'bsdtar, unar, unrar or 7z'}, which is not installed: try "
        "`apt install unar`, `brew install unar` or `conda install libarchive`"
    )


def extract(extractor: str, volumes: list[Path], folder: Path) -> None:
    """Unpack `volumes`, which lie side by side, into `folder`."""
    # bsdtar does not look for further volumes, but reads them when they come as one stream.
    is_fed = extractor == "bsdtar"
    command = [extractor, *EXTRACTORS[extractor], *([] if is_fed else [str(volumes[0].absolute())])]
    with tempfile.TemporaryFile() as log:
        with subprocess.Popen(
            command, cwd=folder, bufsize=0, stdin=subprocess.PIPE, stdout=log, stderr=log
        ) as process:
            if is_fed and process.stdin:
                with suppress(BrokenPipeError):  # its exit status tells why it stopped reading
                    for volume in volumes:
                        with volume.open("rb") as file:
                            shutil.copyfileobj(file, process.stdin)
        if process.returncode:
            log.seek(max(log.seek(0, 2) - 400, 0))
            raise ChildProcessError(
                f"{extractor} could not unpack {volumes[0]}; --extractor picks another program. "
                f"It said: {' '.join(log.read().decode(errors='replace').split())}"
            )
