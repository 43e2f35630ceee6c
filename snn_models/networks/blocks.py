"""Residual blocks. Each is built by `block(inputs, outputs, stride, neuron)`, where `neuron()`
makes a neuron, and maps (B, T, inputs, H, W) to (B, T, outputs, H / stride, W / stride).
"""

from collections.abc import Callable

from torch import Tensor, nn

from ..functional.normalization import normalise
from ..layers.convolutions import StepConv
from ..layers.fire import Fire
from ..layers.multi_step import MultiStep

NeuronMaker = Callable[[], nn.Module]
BlockMaker = Callable[[int, int, int, NeuronMaker], nn.Module]


class Block(nn.Module):
    """The paper's block, and the standard one: the shortcut joins before the last neuron."""

    conv1: nn.Module
    conv2: nn.Module
    bn1: nn.Module
    bn2: nn.Module
    act1: Fire
    act2: Fire

    def __init__(
        self, inputs: int, outputs: int, stride: int, neuron: NeuronMaker,
        conv: Callable[[int, int, int, int], nn.Module] = StepConv,
    ) -> None:  # fmt: skip
        super().__init__()
        convs = self._convolutions(inputs, outputs, stride)
        for number, sizes in enumerate(convs, 1):
            self.add_module(f"conv{number}", conv(*sizes))
            self.add_module(f"bn{number}", nn.BatchNorm2d(sizes[1]))
            self.add_module(f"act{number}", Fire(neuron()))
        self.last_norm = f"bn{len(convs)}"
        self.downsample: nn.Module = nn.Identity()
        if stride != 1 or inputs != outputs:
            self.downsample = MultiStep(conv(inputs, outputs, 1, stride), nn.BatchNorm2d(outputs))

    @staticmethod
    def _convolutions(inputs: int, outputs: int, stride: int) -> list[tuple[int, int, int, int]]:
        """The inputs, outputs, size and stride of each."""
        return [(inputs, outputs, 3, stride), (outputs, outputs, 3, 1)]

    def forward(self, steps: Tensor) -> Tensor:
        inner = self.act1(self.conv1(steps), self.bn1)
        return self.act2(self.conv2(inner), self.bn2, self.downsample(steps))


class Bottleneck(Block):
    """Narrows to a quarter of its outputs around the one convolution that is 3 wide."""

    conv3: nn.Module
    bn3: nn.Module
    act3: Fire

    @staticmethod
    def _convolutions(inputs: int, outputs: int, stride: int) -> list[tuple[int, int, int, int]]:
        width = outputs // 4
        return [(inputs, width, 1, 1), (width, width, 3, stride), (width, outputs, 1, 1)]

    def forward(self, steps: Tensor) -> Tensor:
        inner = self.act1(self.conv1(steps), self.bn1)
        inner = self.act2(self.conv2(inner), self.bn2)
        return self.act3(self.conv3(inner), self.bn3, self.downsample(steps))


class SEWBlock(Block):
    """Fang et al. 2021: the shortcut joins after the last neuron, so outputs count spikes."""

    def __init__(self, inputs: int, outputs: int, stride: int, neuron: NeuronMaker) -> None:
        super().__init__(inputs, outputs, stride, neuron)
        if isinstance(self.downsample, MultiStep):
            self.downsample.append(Fire(neuron()))

    def forward(self, steps: Tensor) -> Tensor:
        inner = self.act1(self.conv1(steps), self.bn1)
        return self.act2(self.conv2(inner), self.bn2) + self.downsample(steps)


class MSBlock(Block):
    """Hu et al. 2024: a neuron comes before each convolution, and the shortcut is analog."""

    def forward(self, steps: Tensor) -> Tensor:
        inner = self.act2(self.conv1(self.act1(steps)), self.bn1)
        return normalise(self.bn2, self.conv2(inner)) + self.downsample(steps)
