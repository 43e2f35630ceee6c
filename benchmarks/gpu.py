"""One update of LIF ResNet-18 beside SpikingJelly's: python benchmarks/gpu.py

Launches, bytes and memory are counted on tensors without data, which needs no GPU. With one,
speed, memory and the time to the first update are measured too.
"""

import multiprocessing
import os
import statistics
import tempfile
import time
import weakref
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from unittest import mock

import torch
from peers import PeerResNet
from torch import nn
from torch.nn import functional
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from snn_models import create_model
from snn_models.fused import firing, switch
from snn_models.fused.gpu import firing as gpu
from snn_models.fused.gpu import passes
from snn_models.layers import fire

NAME, SHAPE = "lif_resnet18", (32, 8, 2, 224, 224)
EVENT_SHARE = 0.05  # a GPU's work does not depend on it
PEER_LAYOUTS = ("channels-last", "plain")


def network(layout):
    """Ours, or for a layout SpikingJelly's."""
    if layout is None:  # with its weights laid out as `train` has them on a GPU
        return create_model(NAME).to(memory_format=torch.channels_last)
    from spikingjelly.activation_based import neuron, surrogate

    def at_rest(inputs, states, step_mode):
        return (torch.zeros_like(inputs[0][0], dtype=torch.float32),)

    model = PeerResNet("spikingjelly", NAME, layout == "channels-last")
    for module in list(model.modules()):
        # With the rectangle, or a bfloat16 membrane, it would leave its kernels for a slow loop.
        if isinstance(module, neuron.BaseNode):
            module.surrogate_function, module.materialize_states = surrogate.ATan(), at_rest
    return model


def channels_last(images):
    return torch.empty_like(images, memory_format=torch.channels_last)


class Ledger(TorchDispatchMode):
    """Takes each operation for one launch, which moves each of its tensors once."""

    def __init__(self):
        super().__init__()
        self.launches, self.bytes, self.held, self.peak = Counter(), Counter(), {}, 0

    def note(self, kind, *values):
        tensors = [value for value in tree_leaves(values) if isinstance(value, torch.Tensor)]
        self.launches[kind] += 1
        self.bytes[kind] += sum(min(t.nbytes, t.untyped_storage().nbytes()) for t in tensors)

    def __torch_dispatch__(self, operation, types, arguments=(), options=None):
        result, name = operation(*arguments, **options or {}), operation.name()
        if operation.is_view or "_unsafe_view" in name:
            return result
        if "convolution" in name:  # cuDNN keeps channels last, and tensors without data do not
            result = tree_map_only(torch.Tensor, channels_last, result)
        if "empty" not in name:
            kinds = {"convolution": "convolutions", "sj_": "neuron kernels"}
            self.note(next((kinds[k] for k in kinds if k in name), "others"), arguments, result)
        for tensor in tree_leaves(result):
            if isinstance(tensor, torch.Tensor) and id(tensor.untyped_storage()) not in self.held:
                storage = tensor.untyped_storage()
                self.held[id(storage)] = storage.nbytes()
                weakref.finalize(storage, self.held.pop, id(storage))
        self.peak = max(self.peak, sum(self.held.values()))
        return result


def count(layout=None):
    """The ledger of a forward and a backward pass. Weights are bfloat16 in place of autocast."""
    model, ledger = network(layout).to("meta"), Ledger()
    for module in model.modules():
        if isinstance(module, nn.Conv2d | nn.Linear):
            module.bfloat16()
    if layout:
        model.body.register_forward_pre_hook(lambda _, inputs: inputs[0].bfloat16())
    frames = torch.empty(SHAPE, dtype=torch.uint8, device="meta")
    labels = torch.empty(len(frames), dtype=torch.int64, device="meta")
    with ExitStack() as stack:
        stack.enter_context(mock.patch.dict(firing.BACKENDS, meta=".gpu.firing"))
        for module, name, stand_in in (
            (switch, "is_in_torch_dispatch_mode", lambda: False),
            (fire, "_has_unit_gain", lambda _: True),
            (gpu, "_is_sound", lambda *_: True),
            (passes, "launch", lambda *arguments, **_: ledger.note("neuron kernels", *arguments)),
        ):
            stack.enter_context(mock.patch.object(module, name, stand_in))
        with ledger:
            functional.cross_entropy(model(frames), labels).backward()
    return ledger


def measure(layout):
    """Seconds to the first update with nothing built, seconds for a later one, and peak bytes."""
    os.environ["SJ_PLIF_CUDA_IMPLEMENTATION"] = "triton"  # it raises if it cannot stay on them
    with tempfile.TemporaryDirectory() as os.environ["TRITON_CACHE_DIR"]:
        torch.backends.cudnn.benchmark = True
        frames = (torch.rand(SHAPE, device="cuda") < EVENT_SHARE).byte()
        labels = torch.arange(len(frames), device="cuda")
        model = network(layout).cuda()
        optimizer = torch.optim.Adam(model.parameters(), 1e-4, fused=True)

        def seconds_for(updates):
            torch.cuda.synchronize()
            start = time.perf_counter()
            for _ in range(updates):
                with torch.autocast("cuda", torch.bfloat16):
                    loss = functional.cross_entropy(model(frames), labels)
                loss.backward()
                optimizer.step()
                optimizer.zero_grad()
                if layout:
                    model.reset()
            torch.cuda.synchronize()
            return (time.perf_counter() - start) / updates

        first, _ = seconds_for(1), seconds_for(2)
        torch.cuda.reset_peak_memory_stats()  # cuDNN's trials are over
        later = statistics.median(seconds_for(5) for _ in range(5))
        assert layout or (switch.may_fuse() and gpu.works_on(frames.device)), "no kernels ran"
        return first, later, torch.cuda.max_memory_allocated()


def in_new_process(layout):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(measure, layout).result()


def run(photos=None):
    for title, ledger in (("ours", count()), ("SpikingJelly", count("channels-last"))):
        for kind, launches in (*sorted(ledger.launches.items()), ("all", ledger.launches.total())):
            moved = ledger.bytes.get(kind, ledger.bytes.total())
            yield f"counted, {title}: {kind}", f"{launches} launches, {moved / 1e9:.1f} GB", ""
        yield f"counted, {title}: peak of tensors", f"{ledger.peak / 1e9:.2f} GB", ""
    if not torch.cuda.is_available():
        yield "speed, memory and first update", "not measured: torch sees no GPU", ""
        return
    first, seconds, peak = in_new_process(None)
    yield torch.cuda.get_device_name(), f"{seconds * 1e3:.1f} ms, {peak / 1e9:.2f} GB", ""
    yield "first update", f"{first:.1f} s", "≤ 20 s"
    for layout in PEER_LAYOUTS:
        title = f"SpikingJelly on Triton, {layout}"
        try:
            their_first, theirs, their_peak = in_new_process(layout)
        except torch.OutOfMemoryError:
            yield title, "does not fit this GPU", ""
            continue
        yield f"{title}: speed", f"{theirs / seconds:.2f}× ({theirs * 1e3:.1f} ms)", "≥ 1.5×"
        yield f"{title}: memory", f"{peak / their_peak:.2f} of {their_peak / 1e9:.2f} GB", "≤ 0.35"
        yield f"{title}: first update", f"{their_first:.1f} s", ""


if __name__ == "__main__":
    print("| Work | Figure | Target |\n|---|---|---|")
    for row in run():
        print(f"| {' | '.join(row)} |", flush=True)
