"""How kernels are compiled."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numba
from numba.core.caching import FunctionCache


class _Cache(FunctionCache):
    def save_overload(self, *arguments: Any) -> None:
        with suppress(OSError):  # a full home folder costs compile time, and stops no job
            super().save_overload(*arguments)


def kernel(function: Callable[..., Any]) -> Any:
    """Compile on first use and cache on disk. Single-threaded, and so safe after a fork."""
    compiled = numba.njit(nogil=True, error_model="numpy")(function)
    # With neither the install nor the home folder writable, numba has no place for a cache.
    with suppress(RuntimeError):
        compiled._cache = _Cache(function)  # as `enable_caching` does
    return compiled
