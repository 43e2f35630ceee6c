"""The same spiking ResNet in SpikingJelly and in snnTorch, each as fast as we could make it.

Both run convolutions and norms over all steps at once, on time-first (T, B, C, H, W) tensors.
"""

import snntorch
import torch
from torch import nn
from torch.nn import functional

from snn_models.layers.neurons import PAPER_BETA
from snn_models.networks.names import DEPTHS, MODELS


def spikingjelly_neuron(kind):
    from spikingjelly.activation_based import neuron, surrogate

    tau = 1 / (1 - PAPER_BETA)
    common = dict(  # noqa: C408
        decay_input=False,
        v_threshold=0.5,
        surrogate_function=surrogate.Rect(),
        detach_reset=True,
        step_mode="m",
    )
    if kind == "liaf":  # it has no LIAF with a learnable decay, so it does less work than we do
        return neuron.LIAFNode(nn.LeakyReLU(0.2), False, tau=tau, **common)
    return neuron.ParametricLIFNode(tau, **common)


class Rectangle(torch.autograd.Function):
    @staticmethod
    def forward(ctx, excess):
        ctx.save_for_backward(excess)
        return (excess > 0).to(excess.dtype)

    @staticmethod
    def backward(ctx, grad):
        return grad * (ctx.saved_tensors[0].abs() < 0.5)


class LeakyLoop(nn.Module):
    def __init__(self, kind):
        super().__init__()
        self.analog = kind == "liaf"
        self.leaky = snntorch.Leaky(
            PAPER_BETA, 0.5, Rectangle.apply, learn_beta=True, reset_mechanism="zero"
        )

    def forward(self, currents):
        membrane, outputs = torch.zeros_like(currents[0]), []
        for current in currents.unbind():
            spikes, membrane = self.leaky(current, membrane)
            outputs.append(functional.leaky_relu(membrane, 0.2) if self.analog else spikes)
        return torch.stack(outputs)


class Elementwise(nn.Module):
    """Shows a neuron channels-last memory as contiguous, or stacking time steps would undo it."""

    def __init__(self, neuron):
        super().__init__()
        self.neuron = neuron

    def forward(self, currents):
        return self.neuron(currents.movedim(2, -1)).movedim(-1, 2)


class Steps(nn.Sequential):
    def forward(self, steps):
        return super().forward(steps.flatten(0, 1)).unflatten(0, steps.shape[:2])


class ConvNorm(Steps):
    def __init__(self, inputs, outputs, size, stride, normed):
        conv = nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False)
        super().__init__(conv, nn.BatchNorm2d(outputs) if normed else nn.Identity())

    def fold(self):
        self[0], self[1] = nn.utils.fuse_conv_bn_eval(*self), nn.Identity()


class Block(nn.Module):
    def __init__(self, inputs, outputs, stride, neuron, normed):
        super().__init__()
        first, second = (inputs, outputs, 3, stride), (outputs, outputs, 3, 1)
        self.body = nn.Sequential(ConvNorm(*first, normed), neuron(), ConvNorm(*second, normed))
        self.shortcut = ConvNorm(inputs, outputs, 1, 2, normed) if stride == 2 else nn.Identity()
        self.neuron = neuron()

    def forward(self, steps):
        return self.neuron(self.body(steps) + self.shortcut(steps))


class PeerResNet(nn.Module):
    """`library` is "spikingjelly", "snntorch", or "convolutions" for no norms and no neurons."""

    def __init__(self, library, name, channels_last):
        super().__init__()
        kind, layers = MODELS[name]
        normed = library != "convolutions"
        make = {"spikingjelly": spikingjelly_neuron, "snntorch": LeakyLoop}.get(
            library, nn.Identity
        )

        def neuron():
            return Elementwise(make(kind)) if channels_last else make(kind)

        parts, inputs = [ConvNorm(2, 64, 7, 2, normed), neuron(), Steps(nn.MaxPool2d(3, 2))], 64
        for width, depth in zip((64, 128, 256, 512), DEPTHS[layers], strict=True):
            for _ in range(depth):
                parts.append(Block(inputs, width, 1 if inputs == width else 2, neuron, normed))
                inputs = width
        self.body, self.fc = nn.Sequential(*parts), nn.Linear(512, 1000)
        self.channels_last = channels_last
        if channels_last:
            self.to(memory_format=torch.channels_last)

    def forward(self, frames):
        steps = frames.transpose(0, 1).float()
        steps = steps.movedim(2, -1).contiguous().movedim(-1, 2) if self.channels_last else steps
        return self.fc(self.body(steps).mean((0, 3, 4)))

    def reset(self):
        for module in self.modules():
            if module is not self and hasattr(module, "reset") and callable(module.reset):
                module.reset()

    def fold_norms(self):
        for module in list(self.modules()):
            if isinstance(module, ConvNorm) and isinstance(module[1], nn.BatchNorm2d):
                module.fold()
