"""Updates and inference beside SpikingJelly and snnTorch, on the CPU.

On a GPU, SpikingJelly would leave its kernels with these settings: `gpu.py` compares fairly there.
"""

import itertools
import multiprocessing
import statistics
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass

import numpy as np
import torch
import torch._inductor.config
from peers import PeerResNet
from timing import memory
from torch.nn import functional

from snn_models import create_model
from tonic_esimagenet import ODG, make_path
from tonic_esimagenet.pictures.decoding import read_picture
from tonic_esimagenet.pictures.files import find_pictures


@dataclass(frozen=True)
class Case:
    name: str = "lif_resnet18"
    batch: int = 4
    size: int | None = None
    steps: int = 8
    half: bool = False
    training: bool = True

    def __str__(self):
        return (
            f"{'training' if self.training else 'inference'}, {self.name}, batch {self.batch}, "
            f"{self.steps}×{self.size or 224}², {'bfloat16' if self.half else 'float32'}"
        )


def measure(case, photos, library, setup):
    """Median seconds for a call, and the bytes by which the calls raise the peak of memory."""
    odg = ODG(case.size, path=make_path("odg", case.steps), output="frames")
    files = itertools.islice(itertools.cycle(find_pictures(photos)), case.batch)
    frames = torch.from_numpy(np.stack([odg(read_picture(file)) for file in files]))
    labels = torch.arange(case.batch)
    ours = library == "ours"
    model = create_model(case.name) if ours else PeerResNet(library, case.name, setup != "plain")
    model.train(case.training)
    if not (ours or case.training):
        model.fold_norms()
        if setup != "compiled":  # which freezes and repacks the weights itself
            model.to(torch.bfloat16 if case.half else torch.float32)
    torch._inductor.config.freezing = not case.training
    forward = torch.compile(model) if setup == "compiled" else model
    optimizer = torch.optim.Adam(model.parameters(), 1e-4, fused=True)
    before, times = memory("VmRSS"), []
    while len(times) < 5 or sum(times[2:]) < 2:
        start = time.perf_counter()
        with (
            torch.autocast("cpu", torch.bfloat16, case.half),
            torch.set_grad_enabled(case.training),
        ):
            loss = functional.cross_entropy(forward(frames), labels)
        if case.training:
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()
        if not ours:
            model.reset()
        times.append(time.perf_counter() - start)
    return statistics.median(times[2:]), memory("VmHWM") - before


def in_new_process(*arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(measure, *arguments).result()


def compare(case, photos, setups):
    seconds, own_memory = in_new_process(case, photos, "ours", "")
    for library, setup in setups:
        theirs, their_memory = in_new_process(case, photos, library, setup)
        figure = f"{theirs / seconds:.2f}× ({seconds * 1e3:.0f} ms against {theirs * 1e3:.0f})"
        if case.training and setup != "compiled":  # whose peak would count the compiler
            figure += f", {own_memory / their_memory:.2f} of its memory ({own_memory / 1e9:.2f} GB)"
        headline = "≥ 1.5×, ≤ 0.4 of its memory" if case.training else "≥ 2×"
        yield f"{case}: {library}, {setup}", figure, headline if case in HEADLINE else "≥ 1×"
    if case in HEADLINE and case.training:
        floor, _ = in_new_process(case, photos, "convolutions", "channels-last")
        yield f"{case}: convolutions alone", f"{seconds / floor:.2f} of their time", "≤ 1.15"


HEADLINE = [
    Case(batch=batch, training=training, half=half)
    for batch, training in ((4, True), (1, False), (32, False))
    for half in (False, True)
]
OTHERS = [
    Case(half=half, **change)
    for change in (
        {"name": "liaf_resnet18"},
        {"name": "lif_resnet34"},
        {"size": 32, "batch": 32},
        {"steps": 2},
        {"steps": 16, "batch": 2},
    )
    for half in (False, True)
]


CHANNELS_LAST = [("spikingjelly", "channels-last"), ("snntorch", "channels-last")]
MORE_SETUPS = [("spikingjelly", "plain"), ("spikingjelly", "compiled")]


def run(photos):
    for case in HEADLINE:
        yield from compare(case, photos, CHANNELS_LAST + MORE_SETUPS)
    for case in OTHERS:
        yield from compare(case, photos, CHANNELS_LAST)
