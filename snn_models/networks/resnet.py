"""The residual structure, written once, and the three kinds of network that are built on it.

Inside every network, tensors are (B, T, C, H, W); a 2D network has one step.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from ..functional.dynamics import each_step
from ..fused.switch import may_fuse
from ..layers.fire import (
    Activation,
    EventConv,
    Fire,
    Rectify,
    Shortcut,
    StepConv,
    VolumeConv,
    is_watched,
)
from ..layers.neurons import Neuron

STAGE_WIDTHS = (64, 128, 256, 512)
# A spike has a gradient only near the threshold. Small currents keep membranes there, and a block
# that starts near the identity lets spikes, and their gradients, through the whole network.
NORM_SCALES = (0.5, 0.1)
_CACHED_PIXELS = 8 * 224 * 224  # of input: about as much as leaves every layer in a CPU's cache


@dataclass(frozen=True)
class Parts:
    """What a network is made of."""

    conv: Callable[[int, int, int, int], nn.Module]  # inputs, outputs, size, stride
    activation: Callable[[], Activation]
    bottleneck: bool = False


class Block(nn.Module):
    """Rounds of `conv<n>`, `bn<n>` and `act<n>`, with the shortcut added before the last `act`."""

    def __init__(self, parts: Parts, inputs: int, width: int, stride: int) -> None:
        super().__init__()
        if parts.bottleneck:
            convs = [(inputs, width, 1, 1), (width, width, 3, stride), (width, 4 * width, 1, 1)]
        else:
            convs = [(inputs, width, 3, stride), (width, width, 3, 1)]
        self.rounds, self.outputs = len(convs), convs[-1][1]
        for number, conv in enumerate(convs, 1):
            self.add_module(f"conv{number}", parts.conv(*conv))
            self.add_module(f"bn{number}", nn.BatchNorm2d(conv[1]))
            self.add_module(f"act{number}", parts.activation())
        self.downsample: nn.Module = nn.Identity()
        if stride != 1 or inputs != self.outputs:
            projection = parts.conv(inputs, self.outputs, 1, stride)
            self.downsample = Shortcut(projection, nn.BatchNorm2d(self.outputs))

    def forward(self, steps: Tensor) -> Tensor:
        output = steps
        for number in range(1, self.rounds + 1):
            conv, norm, act = (getattr(self, f"{part}{number}") for part in ("conv", "bn", "act"))
            output = act(
                conv(output), norm, self.downsample(steps) if number == self.rounds else None
            )
        return output


class ResNet(nn.Module):
    """A stem, four stages of blocks, the mean over space and time, and a linear layer."""

    config: dict[str, Any]  # the arguments of `create_model` that build it again

    def __init__(
        self, stem: nn.Conv2d | nn.Conv3d, parts: Parts, depths: Sequence[int], num_classes: int
    ) -> None:
        super().__init__()
        self.conv1 = stem
        self.bn1 = nn.BatchNorm2d(stem.out_channels)
        self.act1 = parts.activation()
        channels, stages = stem.out_channels, []
        for width, depth in zip(STAGE_WIDTHS, depths, strict=True):
            stages.append(nn.Sequential())
            for position in range(depth):
                stride = 2 if position == 0 and width != STAGE_WIDTHS[0] else 1
                block = Block(parts, channels, width, stride)
                stages[-1].append(block)
                channels = block.outputs
        self.layer1, self.layer2, self.layer3, self.layer4 = stages
        self.fc = nn.Linear(channels, num_classes)
        for module in self.modules():
            if isinstance(module, nn.Conv2d | nn.Conv3d):
                nn.init.kaiming_normal_(module.weight, mode="fan_out", nonlinearity="relu")
        self.reset_norm_scales(*NORM_SCALES)

    def reset_norm_scales(self, scale: float, last_in_block: float) -> None:
        """Set every norm's weights, and apart those of the norm that ends a block."""
        for module in self.modules():
            if isinstance(module, nn.BatchNorm2d):
                nn.init.constant_(module.weight, scale)
        for module in self.modules():
            if isinstance(module, Block):
                nn.init.constant_(module.get_parameter(f"bn{module.rounds}.weight"), last_in_block)

    def forward(self, frames: Tensor) -> Tensor:
        """Logits (B, classes)."""
        return self.fc(self.features(frames).mean(1))

    def features(self, frames: Tensor) -> Tensor:
        """The last stage's mean over space: (B, T, channels)."""
        steps = self._as_steps(frames)
        if not self._may_split(steps):
            return self._features(steps)
        samples = max(_CACHED_PIXELS // steps[0, :, 0].numel(), 1)
        return torch.cat([self._features(part) for part in steps.split(samples)])

    def _features(self, steps: Tensor) -> Tensor:
        steps = self.layer4(self.layer3(self.layer2(self.layer1(self._stem(steps)))))
        return steps.movedim(2, -1).mean((2, 3))

    def _may_split(self, steps: Tensor) -> bool:
        """Whether this is CPU inference in which nothing would notice the batch going in parts."""
        if not may_fuse(steps) or torch.is_grad_enabled() or not steps.is_cpu or len(steps) < 2:
            return False
        return not any(
            module.training
            or is_watched(module)
            or not getattr(module, "track_running_stats", True)
            for module in self.modules()
        )

    def _as_steps(self, frames: Tensor) -> Tensor:
        """The checked input, as (B, T, C, H, W)."""
        raise NotImplementedError

    def _stem(self, steps: Tensor) -> Tensor:
        raise NotImplementedError

    def _check(self, frames: Tensor, *leading: str) -> None:
        shape = [*leading, str(self.conv1.in_channels), "H", "W"]
        expected = f"expected a tensor of shape ({', '.join(shape)})"
        if not isinstance(frames, Tensor):
            raise TypeError(f"{expected}, got {type(frames).__name__}")
        if frames.ndim != len(shape) or frames.shape[-3] != self.conv1.in_channels:
            raise ValueError(f"{expected}, got {tuple(frames.shape)}")
        if any(n == 0 and axis != "B" for axis, n in zip(shape, frames.shape, strict=True)):
            raise ValueError(f"{expected}, got the empty {tuple(frames.shape)}")


class SpikingResNet(ResNet):
    """Takes frames (B, T, 2, H, W), or (T, B, 2, H, W) if not `batch_first`. Keeps no state."""

    def __init__(
        self, neuron: Callable[[], Neuron], depths: Sequence[int], num_classes: int,
        batch_first: bool = True, channels: int = 2, bias: bool = False,
    ) -> None:  # fmt: skip
        parts = Parts(partial(StepConv, bias=bias), lambda: Fire(neuron()))
        super().__init__(EventConv(channels, bias), parts, depths, num_classes)
        self.batch_first = batch_first

    def forward_steps(self, frames: Tensor) -> Tensor:
        """Logits (T, B, classes), as `snntorch.functional` takes them. `forward` is their mean."""
        return self.fc(self.features(frames).transpose(0, 1))

    def _as_steps(self, frames: Tensor) -> Tensor:
        self._check(frames, *("BT" if self.batch_first else "TB"))
        return frames if self.batch_first else frames.transpose(0, 1)

    def _stem(self, steps: Tensor) -> Tensor:
        return self.act1(self.conv1(steps), self.bn1, pool=True)


class ResNet2D(ResNet):
    """The standard ResNet, for reconstructed grey pictures (B, 1, H, W)."""

    def __init__(self, depths: Sequence[int], num_classes: int) -> None:
        super().__init__(StepConv(1, 64, 7, 2), Parts(StepConv, Rectify), depths, num_classes)

    def _as_steps(self, frames: Tensor) -> Tensor:
        self._check(frames, "B")
        return frames[:, None]

    def _stem(self, steps: Tensor) -> Tensor:
        steps = self.act1(self.conv1(steps), self.bn1)
        return each_step(lambda images: functional.max_pool2d(images, 3, 2, 1), steps)


class ResNet3D(ResNet):
    """Treats frames (B, T, 2, H, W) as a video. Its blocks are bottlenecks, as the authors' are."""

    def __init__(self, depths: Sequence[int], num_classes: int) -> None:
        stem = VolumeConv(2, 64, 7, stride=(1, 2, 2), padding=(3, 1, 1))
        super().__init__(stem, Parts(VolumeConv, Rectify, bottleneck=True), depths, num_classes)

    def _as_steps(self, frames: Tensor) -> Tensor:
        self._check(frames, "B", "T")
        if min(frames.shape[3:]) < 5:
            raise ValueError(f"a 3D network needs frames of 5×5 or more, got {tuple(frames.shape)}")
        return frames

    def _stem(self, steps: Tensor) -> Tensor:
        volume = self.act1(self.conv1(steps), self.bn1).transpose(1, 2)
        return functional.max_pool3d(volume, 3, 2, 1).transpose(1, 2)
