"""Two ways to try Triton's kernels on CPU tensors, each for the length of a test.

TRITON_INTERPRET=1 is read once, on import, and would rule out compiling in the same process.
"""

import re
import subprocess
from contextlib import contextmanager
from functools import cache
from types import SimpleNamespace

import numpy as np
import pytest
import torch
import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget
from triton.runtime import interpreter, jit


@contextmanager
def interpreted():
    """Triton's interpreter runs every kernel."""
    twin = cache(interpreter.InterpretedFunction)
    cast = interpreter.InterpreterBuilder.cast_impl

    def run(kernel, *arguments, **options):
        scope = interpreter._patch_lang(tl.zeros.fn)  # for the functions that come with Triton
        try:
            with np.errstate(all="ignore"):  # masked lanes may divide by zero
                twin(kernel.fn).run(*arguments, **options)
        finally:
            scope.restore()

    def call(function, *arguments, **options):
        return twin(function.fn).rewrite()(*arguments, **options)

    def cast_as_a_gpu_does(builder, source, dtype):  # the interpreter's own truncates
        if (source.dtype.scalar, dtype.scalar) != (tl.float32, tl.bfloat16):
            return cast(builder, source, dtype)
        bits = torch.tensor(source.data).bfloat16().view(torch.uint16)
        return interpreter.TensorHandle(bits.numpy(), tl.bfloat16)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(jit.JITFunction, "run", run)
        patch.setattr(jit.JITFunction, "__call__", call)
        patch.setattr(interpreter.InterpreterBuilder, "cast_impl", cast_as_a_gpu_does)
        yield


@contextmanager
def compiled_for(capability):
    """A launch builds its kernel as on that GPU, and runs nothing. Gives the kernels built."""
    kernels, real_run = [], jit.JITFunction.run
    driver = SimpleNamespace(
        get_current_device=lambda: f"sm_{capability}",
        get_current_stream=lambda device: None,
        get_current_target=lambda: GPUTarget("cuda", capability, 32),
    )

    def run(kernel, *arguments, warmup, **options):
        built = real_run(kernel, *arguments, warmup=True, **options)
        if built not in kernels:
            kernels.append(built)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(jit, "driver", SimpleNamespace(active=driver))
        patch.setattr(jit.JITFunction, "run", run)
        yield kernels


def resources(kernel, folder):
    """What cuobjdump reports: REG for registers, STACK and LOCAL for bytes spilled, and more."""
    path = folder / "kernel.cubin"
    path.write_bytes(kernel.asm["cubin"])
    command = [triton.knobs.nvidia.cuobjdump.path, "-res-usage", path]
    report = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    return {name: int(size) for name, size in re.findall(r"([A-Z]+):(\d+)", report)}
