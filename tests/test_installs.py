"""What must hold of the installed packages, each seen from a new interpreter."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


def python(code, **options):
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize(
    ("statement", "unwanted"),
    [
        ("import tonic_esimagenet.commands, snn_models.commands", {"numpy", "torch"}),
        ("from tonic_esimagenet import ODG, convert, plots, RandomFlip", {"torch", "snn_models"}),
        ("from snn_models import create_model, MultiStep, count_cost", {"tonic_esimagenet"}),
    ],
)
def test_imports_run_one_way(statement, unwanted):
    assert not unwanted & set(python(f"{statement}; import sys; print(*sys.modules)").split())


@pytest.mark.parametrize("home_is_writable", [True, False])
def test_kernels_work_from_a_read_only_install(tmp_path, home_is_writable):
    site, home = tmp_path / "site", tmp_path / "home"
    for package in ("tonic_esimagenet", "snn_models"):
        shutil.copytree(
            ROOT / package, site / package, ignore=shutil.ignore_patterns("__pycache__")
        )
        # A file in the way stops even the superuser, whom permissions would not.
        for folder in (site / package).glob("**/"):
            (folder / "__pycache__").touch()
    home.mkdir() if home_is_writable else home.touch()
    environment = {
        k: v for k, v in os.environ.items() if k not in ("XDG_CACHE_HOME", "NUMBA_CACHE_DIR")
    }
    code = (
        "import numpy, torch, tonic_esimagenet as es; from snn_models import Fire, LIF; "
        "print(es.__file__, len(es.ODG(4, path=[(0, 0), (0, 1)])(numpy.eye(4))), "
        "int(Fire(LIF())(torch.ones(1, 2, 16, 1, 1)).sum()))"
    )
    printed = python(code, cwd=site, env=environment | {"HOME": str(home)})
    assert printed.split() == [str(site / "tonic_esimagenet" / "__init__.py"), "6", "32"]
    assert any(tmp_path.rglob("*.nbc")) == home_is_writable
