"""Progress bars that do not flood a log file."""

import sys
from typing import Any

from tqdm import tqdm

_LOG_SECONDS = 30


def progress_bar(*arguments: Any, **options: Any) -> tqdm:
    """Only a terminal can move the cursor to another line, and a log keeps every redrawing."""
    if not sys.stderr.isatty():
        options["position"] = 0
        if "ipykernel" not in sys.modules:
            options |= {"mininterval": _LOG_SECONDS, "maxinterval": _LOG_SECONDS}
    return tqdm(*arguments, **options)
