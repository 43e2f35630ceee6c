"""Compiling kernels, handing them tensors, and running them on torch's number of threads.

A kernel is `kernel(jobs, part, parts)`. Its arguments are the fields of the named tuple `jobs[0]`,
all integers, so that one parallel loop serves every kernel and is compiled only once.
"""

import itertools
import math
import sys
import threading
from array import array
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache, cached_property
from typing import Any

import numba
import numpy as np
import torch
from numba import types
from numba.core.ccallback import CFunc
from torch import Tensor

from .simd import BFLOAT16, FLOAT32, UINT8, call_kernel, inline

TYPE_CODES = {torch.float32: FLOAT32, torch.bfloat16: BFLOAT16, torch.uint8: UINT8}
Buffer = Any  # in a job: a tensor or None, which the kernel sees as a buffer or as 0

_PAGE = 4096
# Tensors that start at the same place in a page, read in step, compete for the same cache sets.
_page_offsets = itertools.cycle(line * 23 % 64 * 64 for line in range(64))
_launching = threading.Lock()  # one of numba's threading layers cannot take two launches at once


class Kernel:
    """A function of `job_type` that is compiled on first use and cached on disk."""

    def __init__(self, job_type: Any, function: Callable[..., None]) -> None:
        self._job_type = job_type
        self._function = function

    @cached_property
    def _compiled(self) -> CFunc:
        job = types.NamedUniTuple(types.int64, len(self._job_type._fields), self._job_type)
        signature = ((types.CPointer(job), types.int64, types.int64), types.void)
        options = {"error_model": "numpy", "fastmath": {"contract"}, "_nrt": False}
        compiled = _cached(CFunc(self._function, signature, locals={}, options=options))
        compiled.compile()
        return compiled

    def __call__(self, job: Sequence[Any], parts: int) -> None:
        fields = array("q", map(_field, job))
        arguments = (self._compiled.address, fields.buffer_info()[0], parts)
        if parts == 1:  # as in a forked worker, where OpenMP must not be entered
            _in_turn(*arguments)
            return
        _start_threads()
        with _launching:
            numba.set_num_threads(parts)
            _in_parallel(*arguments)


def kernel(job_type: Any) -> Callable[[Callable[..., None]], Kernel]:
    return lambda function: Kernel(job_type, function)


def thread_count() -> int:
    return min(torch.get_num_threads(), numba.config.NUMBA_NUM_THREADS)


@inline
def share(count: int, part: int, parts: int) -> tuple[int, int]:
    """The start and end of one part's share of `count` items."""
    return count * part // parts, count * (part + 1) // parts


def empty(shape: Sequence[int], dtype: torch.dtype = torch.float32) -> Tensor:
    """Like `torch.empty`. NumPy asks for huge pages, which are several times cheaper to touch."""
    size = math.prod(shape) * dtype.itemsize
    memory = torch.from_numpy(np.empty(size + _PAGE, np.uint8))
    skipped = (next(_page_offsets) - memory.data_ptr()) % _PAGE // dtype.itemsize
    tensor: Any = memory.new_empty(0, dtype=dtype)
    return tensor.set_(memory.untyped_storage(), skipped, tuple(shape))


def _field(value: Tensor | int | None) -> int:
    if isinstance(value, Tensor):
        return value.data_ptr() * 4 + TYPE_CODES[value.dtype]
    return value or 0


def _cached(compiled: Any) -> Any:
    # With neither the install nor the home folder writable, numba has no place for a cache.
    with suppress(RuntimeError):
        compiled.enable_caching()
        # A full disk costs compile time, and stops no job.
        save = compiled._cache.save_overload

        def save_if_possible(*arguments: Any) -> None:
            with suppress(OSError):
                save(*arguments)

        compiled._cache.save_overload = save_if_possible
    return compiled


@cache
def _start_threads() -> None:
    # numba shares torch's OpenMP pool, and resets its size as it starts.
    threads = torch.get_num_threads()
    if sys.platform == "darwin" and numba.config.THREADING_LAYER == "default":
        numba.config.THREADING_LAYER = "workqueue"  # there, two OpenMP runtimes would crash
    numba.get_num_threads()
    torch.set_num_threads(threads)


@_cached
@numba.njit(nogil=True)
def _in_turn(address: int, job: int, parts: int) -> None:
    for part in range(parts):
        call_kernel(address, job, part, parts)


@_cached
@numba.njit(nogil=True, parallel=True)
def _in_parallel(address: int, job: int, parts: int) -> None:
    for part in numba.prange(parts):
        call_kernel(address, job, part, parts)
