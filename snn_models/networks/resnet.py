"""The residual structure, written once, and the kinds of network that are built on it.

Inside every network, tensors are (B, T, C, H, W); a 2D network has one time step.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any

from torch import Tensor, nn
from torch.nn import functional

from ..functional.normalization import normalise
from ..functional.steps import Pool
from ..fused.switch import run_network
from ..layers.convolutions import StepConv, VolumeConv
from ..layers.fire import Fire
from ..layers.multi_step import loose_neurons
from ..layers.streaming import State, is_streaming, stream
from .blocks import Block, BlockMaker, Bottleneck, MSBlock, NeuronMaker, SEWBlock

STAGE_WIDTHS = (64, 128, 256, 512)
_MID_GREY = 128


class ResNet(nn.Module):
    """A stem, four stages of blocks, the mean over space and time, and a linear layer."""

    config: dict[str, Any]  # the arguments of `create_model` that build it again
    stem_pool = Pool(3, 2, 1)
    strides = (1, 2, 2, 2)
    # A spike has a gradient only near the threshold. Small currents keep membranes there, and a
    # block that starts near the identity lets spikes, and their gradients, through the network.
    norm_scales = (0.5, 0.1)

    def __init__(
        self, stem: nn.Conv2d | nn.Conv3d, block: BlockMaker, neuron: NeuronMaker,
        depths: Sequence[int], num_classes: int, expansion: int = 1,
    ) -> None:  # fmt: skip
        super().__init__()
        self.conv1, self.bn1, self.act1 = stem, nn.BatchNorm2d(stem.out_channels), Fire(neuron())
        inputs, stages = stem.out_channels, []
        for width, depth, stride in zip(STAGE_WIDTHS, depths, self.strides, strict=True):
            outputs = width * expansion
            first = block(inputs, outputs, stride, neuron)
            others = [block(outputs, outputs, 1, neuron) for _ in range(depth - 1)]
            stages.append(nn.Sequential(first, *others))
            inputs = outputs
        self.layer1, self.layer2, self.layer3, self.layer4 = stages
        if loose := loose_neurons(self):
            raise TypeError(
                f"the block holds a bare {type(loose[0]).__name__}, which runs one time step, "
                "but is given all: make it Fire(neuron()), or put it in a MultiStep"
            )
        self.fc = nn.Linear(inputs, num_classes)
        self.reset_norm_scales(*self.norm_scales)

    def reset_norm_scales(self, scale: float, last_in_block: float) -> None:
        """Set the norms' weights, and apart those that end a block. A user's block is left."""
        nn.init.constant_(self.bn1.weight, scale)
        for block in self.modules():
            for name, norm in block.named_modules() if isinstance(block, Block) else ():
                if isinstance(norm, nn.BatchNorm2d | nn.SyncBatchNorm):
                    nn.init.constant_(
                        norm.weight, last_in_block if name == block.last_norm else scale
                    )

    def forward(self, frames: Tensor) -> Tensor:
        """Logits (B, classes)."""
        return self.fc(self.features(frames).mean(1))

    def features(self, frames: Tensor) -> Tensor:
        """The last stage's mean over space: (B, T, channels)."""
        return self._features(self._as_steps(frames))

    def stages(self, frames: Tensor) -> list[Tensor]:
        """The maps that the four stages give, each (B, T, C, H, W)."""

        def run(steps: Tensor) -> list[Tensor]:
            maps = [self._stem(steps)]
            for stage in (self.layer1, self.layer2, self.layer3, self.layer4):
                maps.append(stage(maps[-1]))
            return maps[1:]

        return run_network(self, run, self._as_steps(frames), may_split=False)

    def classify(self, last_map: Tensor) -> Tensor:
        """Logits (T, B, classes) from the last of `stages`."""
        return self.fc(self._head(last_map).transpose(0, 1))

    def _features(self, steps: Tensor) -> Tensor:
        def run(steps: Tensor) -> Tensor:
            return self._head(self.layer4(self.layer3(self.layer2(self.layer1(self._stem(steps))))))

        return run_network(self, run, steps, may_split=not is_streaming())

    def _stem(self, steps: Tensor) -> Tensor:
        return self.act1.pooled(self.conv1(steps), self.bn1, self.stem_pool)

    def _head(self, steps: Tensor) -> Tensor:
        return steps.movedim(2, -1).mean((2, 3))

    def _as_steps(self, frames: Tensor) -> Tensor:
        """The checked input, as (B, T, C, H, W)."""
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

    usual_block: BlockMaker = Block
    stem_pool = Pool(3, 2)

    def __init__(
        self, neuron: NeuronMaker, depths: Sequence[int], num_classes: int,
        batch_first: bool = True, block: BlockMaker | None = None, stem: nn.Conv2d | None = None,
    ) -> None:  # fmt: skip
        stem, block = stem or StepConv(2, 64, 7, 2), block or type(self).usual_block
        super().__init__(stem, block, neuron, depths, num_classes)
        self.batch_first = batch_first

    def forward_steps(self, frames: Tensor) -> Tensor:
        """Logits (T, B, classes), as `snntorch.functional` takes them. `forward` is their mean."""
        return self.fc(self.features(frames).transpose(0, 1))

    def step(self, frame: Tensor, state: State | None = None) -> tuple[Tensor, State]:
        """One time step (B, 2, H, W), from `state` or from rest: its logits and the next state."""
        self._check(frame, "B")
        return stream(lambda: self.fc(self._features(frame[:, None])[:, 0]), state)

    def _as_steps(self, frames: Tensor) -> Tensor:
        self._check(frames, *("BT" if self.batch_first else "TB"))
        return frames if self.batch_first else frames.transpose(0, 1)


class SEWResNet(SpikingResNet):
    usual_block = SEWBlock
    stem_pool = Pool(3, 2, 1)
    norm_scales = (1, 1)


class MSResNet(SpikingResNet):
    """Its stem has no neuron and no pool, so `act1` comes last, before the mean."""

    usual_block = MSBlock
    strides = (2, 2, 2, 2)
    norm_scales = (0.5, 0)

    def _stem(self, steps: Tensor) -> Tensor:
        return normalise(self.bn1, self.conv1(steps))

    def _head(self, steps: Tensor) -> Tensor:
        return super()._head(self.act1(steps))


class ResNet2D(ResNet):
    """The standard ResNet, for reconstructed grey pictures (B, 1, H, W)."""

    def __init__(
        self, depths: Sequence[int], num_classes: int, channels: int = 1, bottleneck: bool = False
    ) -> None:
        block, expansion = (Bottleneck, 4) if bottleneck else (Block, 1)
        super().__init__(
            StepConv(channels, 64, 7, 2), block, nn.ReLU, depths, num_classes, expansion
        )

    def _as_steps(self, frames: Tensor) -> Tensor:
        self._check(frames, "B")
        if getattr(self, "reconstruction", None) == "least-squares":
            # It learnt these pictures less their mean of 128, and may be given either form.
            frames = frames.to(self.conv1.weight.dtype)
            frames = frames - _MID_GREY * (frames.mean((1, 2, 3), keepdim=True) > _MID_GREY / 2)
        return frames[:, None]


class ResNet3D(ResNet):
    """Treats frames (B, T, 2, H, W) as a video. Its blocks are bottlenecks, as the authors' are."""

    def __init__(self, depths: Sequence[int], num_classes: int) -> None:
        stem = VolumeConv(2, 64, 7, stride=(1, 2, 2), padding=(3, 1, 1))
        block = partial(Bottleneck, conv=VolumeConv)
        super().__init__(stem, block, nn.ReLU, depths, num_classes, expansion=4)

    def _as_steps(self, frames: Tensor) -> Tensor:
        self._check(frames, "B", "T")
        if min(frames.shape[3:]) < 5:
            raise ValueError(f"a 3D network needs frames of 5×5 or more, got {tuple(frames.shape)}")
        return frames

    def _stem(self, steps: Tensor) -> Tensor:
        volume = self.act1(self.conv1(steps), self.bn1).transpose(1, 2)
        return functional.max_pool3d(volume, 3, 2, 1).transpose(1, 2)
