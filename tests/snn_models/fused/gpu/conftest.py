from functools import cache

import pytest
import torch

from snn_models.fused import firing
from snn_models.fused.gpu import firing as gpu


@pytest.fixture
def as_gpu(monkeypatch):
    """CPU tensors take the GPU's back end, which has checked nothing yet."""
    monkeypatch.setitem(firing.BACKENDS, "cpu", ".gpu.firing")
    monkeypatch.setattr(gpu, "_failed", set())
    for name in ("_is_sound", "_passes"):
        monkeypatch.setattr(gpu, name, cache(getattr(gpu, name).__wrapped__))


@pytest.fixture
def unchecked(as_gpu, monkeypatch):
    """The kernels run at once, and plain torch can never stand in for them."""
    monkeypatch.setattr(gpu, "_is_sound", lambda *_: True)


@pytest.fixture
def interpreter():
    with pytest.importorskip("triton_without_gpu").interpreted():
        yield


@pytest.fixture(params=["interpreter", pytest.param("cuda", marks=pytest.mark.gpu)])
def checked_device(request, as_gpu):
    if request.param == "interpreter":
        request.getfixturevalue("interpreter")
        return torch.device("cpu")
    if not torch.cuda.is_available():
        pytest.skip("no GPU")
    return torch.device("cuda", torch.cuda.device_count() - 1)  # not the current one, if it can


@pytest.fixture
def device(checked_device, unchecked):
    return checked_device
