"""No gradient may depend on unset memory. Each test poisons that of a new interpreter."""

import platform
import subprocess
import sys

import pytest

pytestmark = pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="needs glibc's mallopt")

POISONED = """
import ctypes, torch
from torch import nn
from snn_models import LIF, MultiStep, create_model, train
ctypes.CDLL(None).mallopt(-6, 256)  # M_PERTURB: new memory now reads as NaN
assert torch.empty(5000)[2500].isnan()

def check(model, *shape):
    with torch.autocast("cpu", torch.bfloat16):
        model(torch.rand(shape) < 0.1).sum().backward()
    wrong = [name for name, weight in model.named_parameters() if not weight.grad.isfinite().all()]
    assert not wrong, (wrong, shape, model)
    assert "padding_mode" not in repr(model)
"""

RESNETS = """
for name in ("lif_resnet18", "liaf_resnet18", "resnet18_3d"):
    model = create_model(name, 3)
    check(model, 3, 8, 2, 44, 50)
    check(model, 2, 3, 2, 64, 7)
"""

LAYERS = """
check(MultiStep(nn.Conv2d(128, 128, 3, 2, 1, groups=128)), 6, 4, 128, 1, 1)
check(MultiStep(LIF(learn_beta=False), nn.Conv2d(128, 128, 5, 2, 2)), 6, 4, 128, 8, 1)
check(MultiStep(nn.Conv1d(128, 128, 3, 3, 1)), 6, 4, 128, 2)
check(MultiStep(nn.Conv3d(128, 128, 3, 1, 1)), 6, 4, 128, 2, 5, 5)
"""

OWN_MODULE = """
model = nn.Sequential(nn.Conv3d(64, 64, 3, 2, 1), nn.Flatten(), nn.Linear(256, 2))
samples = [(torch.rand(64, 4, 4, 1), index % 2) for index in range(16)]
train({"train": samples}, model, "run", epochs=1, device="cpu", precision="bfloat16", workers=0)
assert model[0].weight.isfinite().all() and model[0].padding_mode == "zeros"
assert not model[0]._forward_pre_hooks
"""


@pytest.mark.parametrize("code", [RESNETS, LAYERS, OWN_MODULE], ids=["resnets", "layers", "own"])
def test_no_gradient_depends_on_unset_memory(code, tmp_path):
    command = [sys.executable, "-c", POISONED + code]
    done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
