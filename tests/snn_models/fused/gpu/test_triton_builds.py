"""What a launch would build on an A100 and an H100."""

import re

import pytest
import torch

from snn_models import create_model
from snn_models.analysis.activity import Activity
from snn_models.functional.steps import Pool
from snn_models.fused.gpu import firing as gpu
from snn_models.fused.gpu.variants import Variant

without_gpu = pytest.importorskip("triton_without_gpu")
on_each_gpu = pytest.mark.parametrize("capability", [80, 90])

HALF, BRAIN, FLOAT = torch.float16, torch.bfloat16, torch.float32
LIF = Variant(
    torch.device("cpu"), (BRAIN, None, None), 8, 64, (False, False), "rectangle",
    ("zero", True, True), None, True, True, (True, False, False),
)  # fmt: skip
PLAIN, CARRIED = (False, False, False), (False, True, True)
# Beside those of a LIF ResNet: each dtype, surrogate, reset, pool and option at least once.
OTHERS = [
    LIF._replace(dtypes=(FLOAT, FLOAT, None), surrogate=None, wanted=PLAIN),
    LIF._replace(steps=1, surrogate=None, reset=("none", True, False), pool=Pool(3, 2, 1)),
    LIF._replace(dtypes=(HALF, None, None), surrogate="atan", pool=Pool(3, 2, 1), training=False),
    LIF._replace(surrogate="triangle", reset=("zero", False, False), pool=Pool(2, 2), channels=16),
    LIF._replace(
        surrogate="sigmoid", pool=Pool(2, 2, average=True), has_norm=False, training=False,
        wanted=PLAIN,
    ),
    LIF._replace(surrogate="triangular", reset=("subtract", True, False), channels=32),
    LIF._replace(
        dtypes=(FLOAT, None, FLOAT), by_channel=(True, True), surrogate="fast_sigmoid",
        reset=("subtract", False, False), has_norm=False, training=False, wanted=CARRIED,
    ),
]  # fmt: skip


def run(layer):
    fired = gpu.forward(layer)
    gpu.backward(layer, fired.kept, fired.output, fired.membrane)


def example(variant):
    return variant.example(torch.Generator())


def assert_well_built(kernel, folder):
    used, ptx = without_gpu.resources(kernel, folder), kernel.asm["ptx"]
    assert (used["STACK"], used["LOCAL"]) == (0, 0), f"{kernel.name} spills"
    assert not kernel.metadata.enable_fp_fusion
    assert not re.search(r"\b(add|mul)\.f32|\b(atom|red)\.", ptx)  # without .rn, ptxas may fuse
    if kernel.name not in ("fill_table", "add_shares"):  # which see no layer
        loads = re.findall(r"ld\.global\S*", ptx)
        assert not [load for load in loads if load.endswith(("8", "16"))], kernel.name
        # A word alone is the decay, the threshold, or four of a uint8 tensor.
        has_bytes = "*u8" in kernel.src.signature.values()
        assert has_bytes or sum(".v" not in load for load in loads) <= 2, kernel.name
        assert any(".v" in load for load in loads), kernel.name


@on_each_gpu
def test_triton_builds_few_kernels_for_a_resnet_and_none_for_new_shapes(
    unchecked, capability, tmp_path
):
    model = create_model("lif_resnet18", 3)

    def update(*shape):
        with torch.autocast("cpu", BRAIN):
            logits = model(torch.zeros(shape))
        logits.sum().backward()

    with without_gpu.compiled_for(capability) as kernels:
        update(1, 8, 2, 16, 16)
        built = len(kernels)
        update(2, 3, 2, 7, 9)
        assert len(kernels) == built <= 12
        with torch.no_grad(), torch.autocast("cpu", BRAIN), Activity(model.eval()):  # validation
            model(torch.zeros(1, 8, 2, 16, 16))
    assert built < len(kernels) <= built + 4
    for kernel in kernels:
        assert_well_built(kernel, tmp_path)


@on_each_gpu
@pytest.mark.parametrize("variant", OTHERS, ids=range(len(OTHERS)))
def test_triton_builds_vectorised_and_without_spills(unchecked, capability, variant, tmp_path):
    with without_gpu.compiled_for(capability) as kernels:
        run(example(variant))
    for kernel in kernels:
        assert_well_built(kernel, tmp_path)


@pytest.mark.parametrize(("channels", "steps"), [(1, 1), (1000, 25), (512, 2)])
def test_triton_checks_the_very_kernels_that_a_layer_runs(unchecked, channels, steps):
    layer = example(LIF._replace(channels=channels, steps=steps))
    with without_gpu.compiled_for(90) as used:
        run(layer)
    with without_gpu.compiled_for(90) as checked:
        run(example(Variant.of(layer)))
    assert used == checked
