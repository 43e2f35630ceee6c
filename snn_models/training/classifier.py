"""Any network as a function from batch-first frames to the logits of every time step."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple

import snntorch
import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm

from tonic_esimagenet import is_out_of_memory

from ..layers.multi_step import MultiStep
from ..networks.resnet import ResNet

_ONE_TIME_STEP = "If it takes one time step at a time, put its layers in MultiStep(*layers)"
_BATCH_FIRST = "If it takes (T, B, ...), give it the attribute batch_first = False"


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
        self._stateful = [] if self.is_inspected else list(filter(_reset_of, model.modules()))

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
        return Logits(steps, None if len(steps) == 1 else lengths)

    def inspect(self, frames: Tensor) -> None:
        """Learn, once, how a network of the user's treats batch and time, or refuse it."""
        if self.is_inspected:
            return
        with torch.inference_mode(False), torch.enable_grad(), _in_eval_mode(self.model):
            # The batch's size differs from the number of time steps, which tells the two apart.
            count = 3 if frames.shape[1] == 2 else 2
            probe = self._as_floats(frames[[0] * count]).clone().requires_grad_()
            output = self._try(probe)
            times = frames.shape[1]
            if output.ndim == 3 and output.shape[:2] in ((count, times), (times, count)):
                self.gives_time_first = len(output) != count
                output = output if self.gives_time_first else output.transpose(0, 1)
            elif output.ndim == 2 and len(output) == count:
                output = output[None]
            else:
                raise ValueError(
                    f"the network turns frames {tuple(probe.shape)} into {tuple(output.shape)}, "
                    f"not into (B, T, classes) or (B, classes). {_BATCH_FIRST}"
                )
            if _reach(output[:, -1], probe)[:-1].any() and not _has_batch_statistics(self.model):
                raise ValueError(f"the network mixes the samples of a batch. {_BATCH_FIRST}")
            self.outputs = output.shape[2]
            self.pads = len(output) > 1 and not _reach(output[:-1], probe)[:, -1].any()
        self.rest()
        self.is_inspected = True

    def rest(self) -> None:
        """Clear what snnTorch's and SpikingJelly's neurons keep from one call to the next."""
        for module in self._stateful:
            _reset_of(module)()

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

    def _try(self, probe: Tensor) -> Tensor:
        calls: list[nn.Module] = []
        with ExitStack() as hooks:
            for module in self._stateful:
                if isinstance(module, snntorch.SpikingNeuron):
                    hooks.enter_context(module.register_forward_hook(lambda m, *_: calls.append(m)))
            try:
                output = self._call(probe.clone())  # which the network may change in place
            except (RuntimeError, TypeError) as error:
                if is_out_of_memory(error):
                    raise
                raise ValueError(
                    f"the network fails on frames (B, T, ...) of shape {tuple(probe.shape)}: "
                    f"{str(error).splitlines()[0]}. {_ONE_TIME_STEP}"
                ) from error
        if probe.shape[1] > 1 and calls and len(calls) == len(set(calls)):
            raise ValueError(f"the network runs its neurons once, not over time. {_ONE_TIME_STEP}")
        return output


def _reset_of(module: nn.Module) -> Any:
    if hasattr(module, "_memories"):  # SpikingJelly's MemoryModule
        return module.reset
    return getattr(module, "reset_mem", None)


def _reach(outputs: Tensor, inputs: Tensor) -> Tensor:
    """Which of the inputs the outputs depend on."""
    if not outputs.requires_grad:
        return torch.zeros_like(inputs, dtype=torch.bool)
    total = outputs[..., 0].sum()  # one class, as a softmax would make the sum of all constant
    return (
        torch.autograd.grad(total, inputs, retain_graph=True, materialize_grads=True)[0].abs() > 0
    )


def _has_batch_statistics(model: nn.Module) -> bool:
    return any(isinstance(m, _BatchNorm) and not m.track_running_stats for m in model.modules())


@contextmanager
def _in_eval_mode(model: nn.Module) -> Iterator[None]:
    modes = {module: module.training for module in model.modules()}
    cudnn = torch.backends.cudnn.enabled
    try:
        model.eval()
        torch.backends.cudnn.enabled = False  # its RNNs have no gradient in eval mode
        yield
    finally:
        torch.backends.cudnn.enabled = cudnn
        for module, mode in modes.items():
            module.training = mode
