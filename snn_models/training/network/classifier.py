"""Any network as a function from batch-first frames to the logits of every time step."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from ...layers.multi_step import MultiStep
from ...layers.stepping import rest_of
from ...networks.resnet import ResNet
from .inspection import inspect_network


class Logits(NamedTuple):
    """`steps` is (T, B, classes), zero past a sample's end. T is 1 if a network sums time itself.

    `lengths` is each sample's number of time steps, on the CPU, or None if all have T.
    """

    steps: Tensor
    lengths: Tensor | None = None
    maps: Sequence[Tensor] = ()  # of a ResNet's four stages, for a teacher to judge

    def mean(self) -> Tensor:
        """(B, classes): the mean over each sample's own time steps."""
        if self.lengths is None:
            return self.steps.mean(0)
        return self.steps.sum(0) / self.lengths.to(self.steps.device, non_blocking=True)[:, None]

    def running(self) -> Tensor:
        """(T, B, classes): the mean of the first 1, 2, ... time steps, or of all that there are."""
        seen = torch.arange(1, len(self.steps) + 1)[:, None]
        if self.lengths is not None:
            seen = seen.minimum(self.lengths)
        return self.steps.cumsum(0) / seen.to(self.steps.device, non_blocking=True)[..., None]


def equal_lengths(values: Tensor, lengths: Tensor | None) -> Iterator[tuple[Any, Tensor]]:
    """For each length in a padded (B, T, ...) batch, its rows and those rows without padding."""
    if lengths is None:
        yield slice(None), values
        return
    for length in lengths.unique().tolist():
        rows = (lengths == length).nonzero()[:, 0].to(values.device, non_blocking=True)
        yield rows, values[rows, :length]


class Classifier(nn.Module):
    """Calls `model`, with every neuron at rest, on frames (B, T, ...) of any dtype.

    The model takes time first if its `batch_first` is False. It returns (B, classes), or the
    logits of each time step with batch and time in either order, or a tuple that starts with those.
    """

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model, self.training = model, model.training
        self.batch_first = getattr(model, "batch_first", True)
        self.is_inspected = isinstance(model, ResNet)
        self.is_ours = isinstance(model, ResNet | MultiStep)
        self.outputs = model.fc.out_features if isinstance(model, ResNet) else 0  # once inspected
        self.gives_time_first = hasattr(model, "forward_steps") or not self.batch_first
        # Whether padded time steps go through the network, as they cannot reach earlier logits.
        self.pads = self.is_inspected and hasattr(model, "forward_steps")
        self._stateful = [] if self.is_inspected else list(filter(rest_of, model.modules()))

    def forward(
        self, frames: Tensor, lengths: Tensor | None = None, with_maps: bool = False
    ) -> Logits:
        self.inspect(frames)
        if with_maps and isinstance(self.model, ResNet):
            maps = self.model.stages(frames if self.batch_first else frames.transpose(0, 1))
            return Logits(self.model.classify(maps[-1]).float(), None, maps)
        if lengths is None:
            return Logits(self._steps(frames))
        lengths = lengths.cpu()
        if self.pads:
            steps = self._steps(frames)
            is_padding = torch.arange(len(steps))[:, None, None] >= lengths[:, None]
            is_padding = is_padding.to(steps.device, non_blocking=True)
            return Logits(steps.masked_fill(is_padding, 0), lengths)
        parts = [(rows, self._steps(part)) for rows, part in equal_lengths(frames, lengths)]
        longest = max((part for _, part in parts), key=len)
        steps = longest.new_zeros(len(longest), len(frames), longest.shape[2])
        for rows, part in parts:
            steps[: len(part), rows] = part
        given = torch.tensor([len(part) for _, part in parts])  # a network may pool over time
        return Logits(steps, given[lengths.unique(return_inverse=True)[1]])

    def inspect(self, frames: Tensor) -> None:
        """Learn, once, how a network of the user's treats batch and time, or refuse it."""
        if self.is_inspected:
            return
        found = inspect_network(self.model, self._call, self._as_floats(frames[:1]))
        self.outputs, self.gives_time_first, self.pads = found
        self.rest()
        self.is_inspected = True

    def rest(self) -> None:
        """Clear what snnTorch's and SpikingJelly's neurons keep from one call to the next."""
        for module in self._stateful:
            rest_of(module)()

    def _steps(self, frames: Tensor) -> Tensor:
        # Ours take any dtype, and read bytes faster than floats.
        output = self._call(frames if self.is_ours else self._as_floats(frames))
        output = output.to(torch.promote_types(output.dtype, torch.float32))
        if output.ndim == 2:
            return output[None]
        return output if self.gives_time_first else output.transpose(0, 1)

    def _call(self, frames: Tensor) -> Tensor:
        self.rest()
        forward = getattr(self.model, "forward_steps", self.model)
        output = forward(frames if self.batch_first else frames.transpose(0, 1))
        # snnTorch's tutorials return (spikes, membranes). A list is more likely one of time steps.
        output = output[0] if isinstance(output, tuple) else output
        if not isinstance(output, Tensor):
            raise ValueError(f"the network returns a {type(output).__name__}, not a tensor")
        return output

    def _as_floats(self, frames: Tensor) -> Tensor:
        dtypes = (p.dtype for p in self.model.parameters() if p.is_floating_point())
        return frames.to(next(dtypes, torch.float32))
