"""A new neuron and a new block in a ResNet, trained on pictures: python own_network.py ROOT RUN"""

import argparse

import torch
from snntorch import surrogate
from torch import nn

from snn_models import LIF, Fire, MultiStep, create_model, train


class Adaptive(nn.Module):
    """A neuron whose threshold rises with each spike. It runs one time step, in plain torch."""

    def __init__(self):
        super().__init__()
        self.rise_for_a_spike = nn.Parameter(torch.tensor(0.2))

    def forward(self, current, mem, rise):  # both states start at zero
        mem = 0.5 * mem + current
        spikes = surrogate.atan()(mem - 0.5 - rise)
        return spikes, mem * (1 - spikes.detach()), 0.8 * rise + self.rise_for_a_spike * spikes


class SeparableBlock(nn.Module):
    """A depthwise and a pointwise convolution, for (B, T, C, H, W)."""

    def __init__(self, inputs, outputs, stride, neuron):
        super().__init__()
        self.body = MultiStep(
            nn.Conv2d(inputs, inputs, 3, stride, 1, groups=inputs, bias=False),
            nn.BatchNorm2d(inputs),
            LIF(spike_grad="atan"),  # fused with its norm
            nn.Conv2d(inputs, outputs, 1, bias=False),
        )
        self.norm, self.fire = nn.BatchNorm2d(outputs), Fire(neuron())
        self.shortcut = nn.Identity()
        if stride != 1 or inputs != outputs:
            self.shortcut = MultiStep(
                nn.Conv2d(inputs, outputs, 1, stride), nn.BatchNorm2d(outputs)
            )

    def forward(self, steps):
        return self.fire(self.body(steps), self.norm, self.shortcut(steps))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root", help="holds train/<class>/... and val/<class>/...")
    parser.add_argument("run", help="the folder for the checkpoint and metrics")
    parser.add_argument("--classes", type=int, default=10, help="how many ROOT has")
    parser.add_argument("--size", type=int, default=48)
    parser.add_argument("--epochs", type=int, default=2)
    arguments = parser.parse_args()

    torch.manual_seed(0)
    model = create_model("lif_resnet18", arguments.classes, neuron=Adaptive, block=SeparableBlock)
    print(model.layer1[0])
    odg = {"size": arguments.size}
    last = train(arguments.root, model, arguments.run, odg=odg, epochs=arguments.epochs)
    print(f"top-1 {last['val']['top1']:.1%}")


if __name__ == "__main__":
    main()
