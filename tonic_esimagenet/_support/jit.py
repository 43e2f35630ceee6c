"""How kernels are compiled."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numba


def kernel(function: Callable[..., Any]) -> Any:
    """Compile on first use and cache on disk. Single-threaded, and so safe after a fork."""
    compiled = numba.njit(nogil=True, error_model="numpy")(function)
    # With neither the install nor the home folder writable, numba has no place for a cache.
    with suppress(RuntimeError):
        compiled.enable_caching()
    return compiled
