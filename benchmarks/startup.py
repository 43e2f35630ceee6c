"""Imports, `--help`, and first calls with and without the kernel cache."""

import os
import tempfile
from functools import partial

from timing import best_times, python, seconds

ODG_SETUP = "import numpy; from tonic_esimagenet import ODG; x = numpy.zeros((99, 99, 3), 'u1')"
MODEL_SETUP = (
    "import torch; from snn_models import create_model; m = create_model('lif_resnet18'); "
    "x = torch.ones(2, 8, 2, 64, 64, dtype=torch.uint8)"
)


def after(setup, statement, **options):
    """Seconds for `statement` in a new interpreter."""
    timed = f"t = time.perf_counter(); {statement}; print(time.perf_counter() - t)"
    return float(python("-c", f"import time; {setup}; {timed}", **options))


def run(_photos):
    for statement in ("import tonic_esimagenet", "from tonic_esimagenet import ESImageNet, ODG"):
        (time,) = best_times(partial(after, "import tonic", statement))
        yield f"`{statement}` after Tonic", f"{time:.3f} s", "≤ 0.3 s"
    for package in ("tonic_esimagenet", "snn_models"):
        (time,) = best_times(partial(seconds, python, "-m", package, "--help"))
        yield f"`python -m {package} --help`", f"{time:.3f} s", "≤ 0.5 s"
    for name, setup, call in (
        ("ODG call", ODG_SETUP, "ODG()(x)"),
        ("update", MODEL_SETUP, "m(x).sum().backward()"),
    ):
        with tempfile.TemporaryDirectory() as cache:
            cold, warm = (
                after(setup, call, env=os.environ | {"NUMBA_CACHE_DIR": cache}) for _ in range(2)
            )
        yield f"first {name}", f"{warm:.2f} s with the kernel cache, {cold:.1f} s without", ""
