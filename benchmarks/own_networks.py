"""`MultiStep`, SEW, MS and streaming, beside snnTorch's loop and SpikingJelly's own layers."""

import multiprocessing
import statistics
import sys
from concurrent.futures import ProcessPoolExecutor
from itertools import product
from unittest.mock import MagicMock

import snntorch
import torch
from timing import best_times, memory, seconds
from torch import nn

from snn_models import MultiStep, create_model

# A batch of each network's input, (B, T, C, H, W).
SHAPES = {
    "tutorial 7": (64, 25, 2, 34, 34),
    "tutorial 6": (64, 25, 1, 28, 28),
    "VGG": (4, 8, 2, 48, 48),
    "sew_resnet18": (2, 8, 2, 224, 224),
    "ms_resnet18": (2, 8, 2, 224, 224),
    "lif_resnet18": (2, 8, 2, 224, 224),
}


def leaky():
    return snntorch.Leaky(0.5, init_hidden=True)


def layers(name, of=nn, neuron=leaky):
    """The convolutional networks of snnTorch's tutorials, and the usual VGG for event data."""
    if name == "tutorial 7":
        body = [of.Conv2d(2, 12, 5), neuron(), of.MaxPool2d(2)]
        body += [of.Conv2d(12, 32, 5), neuron(), of.MaxPool2d(2)]
        return [*body, of.Flatten(), of.Linear(800, 10), neuron()]
    if name == "tutorial 6":
        body = [of.Conv2d(1, 12, 5), of.MaxPool2d(2), neuron()]
        body += [of.Conv2d(12, 64, 5), of.MaxPool2d(2), neuron()]
        return [*body, of.Flatten(), of.Linear(1024, 10), neuron()]
    body, inputs = [], 2
    for number, width in enumerate((64, 128, 256, 256, 512, 512, 512, 512)):
        body += [of.Conv2d(inputs, width, 3, padding=1), of.BatchNorm2d(width), neuron()]
        body += [of.MaxPool2d(2)] * (number % 2)
        inputs = width
    return [*body, of.Flatten(), of.Linear(512 * 9, 10), neuron()]


class Loop(nn.Sequential):
    def forward(self, frames):
        for layer in self:
            getattr(layer, "reset_mem", int)()
        return torch.stack([nn.Sequential.forward(self, frame) for frame in frames])


def spikingjelly(name):
    """Its own classes, in multi-step mode, for time-first input."""
    # Its SEW module imports torchvision for a download that is never asked for.
    for module in ("torchvision", "torchvision.models", "torchvision.models.utils"):
        sys.modules.setdefault(module, MagicMock())
    from spikingjelly.activation_based import functional, layer, neuron, surrogate
    from spikingjelly.activation_based.model import ms_resnet, sew_resnet

    common = {"surrogate_function": surrogate.ATan(), "detach_reset": True}
    if name == "sew_resnet18":
        model = sew_resnet.sew_resnet18(cnf="ADD", spiking_neuron=neuron.IFNode, **common)
        model.conv1 = layer.Conv2d(2, 64, 7, 2, 3, bias=False)
    elif name == "ms_resnet18":  # its own rectangle is half as wide as the paper's
        model = ms_resnet.ms_resnet18(in_channels=2, surrogate_function=surrogate.Rect())
    else:
        options = {"decay_input": False, "v_reset": None, **common}
        model = nn.Sequential(*layers(name, layer, lambda: neuron.LIFNode(**options)))
    functional.set_step_mode(model, "m")
    model.register_forward_pre_hook(lambda *_: functional.reset_net(model))
    return model


def measure(name, who, channels_last=False, **options):
    """Median seconds for a forward and backward pass, and the rise in peak memory."""
    torch.manual_seed(0)
    frames = (torch.rand(SHAPES[name]) < 0.05).float()
    if who == "ours":
        model = create_model(name, **options) if "resnet" in name else MultiStep(*layers(name))
    else:
        model = spikingjelly(name) if who == "SpikingJelly" else Loop(*layers(name))
        frames = frames.transpose(0, 1).contiguous()
        if channels_last:
            model.to(memory_format=torch.channels_last)
            frames = frames.movedim(2, -1).contiguous().movedim(-1, 2)
    model(frames[:2, :2]).sum().backward()  # loads the kernels, and makes room for the gradients
    before = memory("VmRSS")
    times = [seconds(lambda: model(frames).sum().backward()) for _ in range(4)]
    return statistics.median(times[1:]), memory("VmHWM") - before


def in_new_process(*arguments, **options):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(measure, *arguments, **options).result()


def compare(name, peers):
    ours, our_memory = in_new_process(name, "ours")
    for (peer, target), layout in product(peers.items(), ("as written", "channels-last")):
        theirs, their_memory = in_new_process(name, peer, layout == "channels-last")
        figure = f"{theirs / ours:.2f}× ({ours * 1e3:.0f} ms against {theirs * 1e3:.0f})"
        figure += f", {our_memory / their_memory:.2f} of its memory"
        yield f"training pass, {name}, {SHAPES[name]}: {peer}, {layout}", figure, target


def agreement(name):
    """With the same weights, in float64: the largest difference in logits, and in gradients."""
    ours, theirs = create_model(name).double(), spikingjelly(name).double()
    ours.reset_norm_scales(1, 1)
    for source, target in zip(ours.parameters(), theirs.parameters(), strict=True):
        target.data = source.detach().clone()  # both list them in the order of running
    frames, grad = (torch.rand(2, 4, 2, 64, 64) < 0.1).double(), torch.randn(2, 1000).double()
    logits = [ours(frames), theirs(frames.transpose(0, 1)).view(-1, 2, 1000).mean(0)]
    grads = [
        torch.cat([g.flatten() for g in torch.autograd.grad(out, list(net.parameters()), grad)])
        for out, net in zip(logits, (ours, theirs), strict=True)
    ]
    errors = [((a - b).abs().max() / b.abs().max()).item() for a, b in (logits, grads)]
    return (
        f"{name} against SpikingJelly's",
        "logits {:.0e}, gradients {:.0e}".format(*errors),
        "equal",
    )


@torch.no_grad()
def streaming():
    model = create_model("lif_resnet18").eval()
    frames = (torch.rand(1, 8, 2, 224, 224) < 0.04).byte()

    def steps():
        state = None
        for frame in frames.unbind(1):
            _, state = model.step(frame, state)

    stepped, whole = best_times(lambda: seconds(steps), lambda: seconds(model, frames), rounds=9)
    figure = f"{stepped / whole:.2f} of one `forward` ({stepped * 1e3:.0f} ms)"
    return "eight calls of `step`, lif_resnet18, batch 1", figure, "≤ 1.5"


def run(_photos):
    loop, layered = {"snnTorch's loop": "≥ 2×, ≤ 0.4 of its memory"}, {"SpikingJelly": "≥ 1.7×"}
    yield from compare("tutorial 7", loop)
    yield from compare("tutorial 6", loop)
    yield from compare("VGG", loop | layered)
    for name in ("sew_resnet18", "ms_resnet18"):
        yield from compare(name, layered)
        yield agreement(name)
    usual, atan = (in_new_process("lif_resnet18", "ours", spike_grad=g) for g in (None, "atan"))
    figure = (
        f"{atan[0] / usual[0]:.2f} of the rectangle's time, {atan[1] / usual[1]:.2f} of its memory"
    )
    yield "training pass, lif_resnet18 with ATan", figure, "≤ 1.1, the same"
    yield streaming()
