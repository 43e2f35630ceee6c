"""The device, the precision and the other processes of a run."""

import atexit
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, distributed

from tonic_esimagenet import is_out_of_memory, worker_count

from ...errors import first_line
from ...fused.cpu.kernels.simd import CPU_FEATURES

PRECISIONS = {"float32": torch.float32, "bfloat16": torch.bfloat16, "float16": torch.float16}


@dataclass(frozen=True)
class Hardware:
    device: torch.device
    rank: int = 0
    processes: int = 1

    @property
    def leads(self) -> bool:
        """Whether this is the one process that writes and prints."""
        return self.rank == 0

    @contextmanager
    def in_use(self, remedy: str = "lower --batch-size") -> Iterator[None]:
        """Set torch up for this device, with float32 that is not TF32, and put it back after."""
        with ExitStack() as restore:
            if self.device.type == "cuda":
                restore.enter_context(torch.cuda.device(self.device))
                _set(restore, torch.backends.cudnn, "benchmark", True)
            _forbid_tf32(restore)
            try:
                yield
            except Exception as error:
                if not is_out_of_memory(error):
                    raise
                raise MemoryError(f"out of memory on {self.device}: {remedy}") from error

    def total(self, values: Tensor) -> Tensor:
        """The sum over all processes."""
        if self.processes > 1:
            distributed.all_reduce(values)
        return values

    def anyone(self, says: bool) -> bool:
        """Whether any process says so. It waits for all of them."""
        if self.processes == 1:
            return says
        return bool(self.total(torch.full((), float(says), device=self.device)))

    def wait_for_all(self) -> None:
        self.anyone(False)

    def precision(self, name: str | None) -> torch.dtype:
        """The named dtype, or else the fastest that the device has instructions for."""
        if name is not None:
            if name not in PRECISIONS:
                raise ValueError(f"precision is {' or '.join(PRECISIONS)}, not {name!r}")
            return PRECISIONS[name]
        if self.device.type == "cuda":
            generation, _ = torch.cuda.get_device_capability(self.device)
            return (
                torch.bfloat16
                if generation >= 8
                else torch.float16
                if generation == 7
                else torch.float32
            )
        has_bfloat16 = self.device.type == "cpu" and CPU_FEATURES.get("avx512bf16")
        return torch.bfloat16 if has_bfloat16 else torch.float32

    def workers(self, count: int | None) -> int:
        """Loading processes. On a small CPU, they would only take cores from the network."""
        if count is not None:
            return count
        own = worker_count(None) // int(os.environ.get("LOCAL_WORLD_SIZE", 1))
        return min(own // 16 if self.device.type == "cpu" else own, 8)


def connect(device_name: str | None) -> Hardware:
    """Choose the device and, under `torchrun`, join the other processes."""
    device = _device(device_name)
    if "TORCHELASTIC_RUN_ID" in os.environ and not distributed.is_initialized():
        distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")
        atexit.register(_disconnect)  # not sooner: under torchrun, joining a second time hangs
    if distributed.is_available() and distributed.is_initialized():
        return Hardware(device, distributed.get_rank(), distributed.get_world_size())
    return Hardware(device)


def _forbid_tf32(restore: ExitStack) -> None:
    cudnn: Any = torch.backends.cudnn
    try:
        _set(restore, cudnn, "allow_tf32", False)
        if (matmul := torch.get_float32_matmul_precision()) != "highest":
            restore.callback(torch.set_float32_matmul_precision, matmul)
            torch.set_float32_matmul_precision("highest")
    except RuntimeError:  # the program uses torch 2.9's settings, which do not mix with those
        for backend in (cudnn.conv, cudnn.rnn, torch.backends.cuda.matmul):
            _set(restore, backend, "fp32_precision", "ieee")


def _set(restore: ExitStack, backend: Any, name: str, value: Any) -> None:
    restore.callback(setattr, backend, name, getattr(backend, name))
    setattr(backend, name, value)


def _disconnect() -> None:
    if distributed.is_initialized():
        distributed.destroy_process_group()


def _device(name: str | None) -> torch.device:
    try:
        device = torch.device(name or ("cuda" if torch.cuda.is_available() else "cpu"))
        if device.type == "cuda" and device.index is None:
            device = torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0)))
        torch.empty(0, device=device)
    except (RuntimeError, AssertionError, ImportError) as error:
        raise ValueError(f"cannot use the device {name!r}: {first_line(error)}") from None
    return device
