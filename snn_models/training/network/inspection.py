"""Trying a user's network on one sample, to learn how it treats batch and time."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import NamedTuple

import snntorch
import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm

from tonic_esimagenet import is_out_of_memory

from ...errors import first_line
from ...layers.modes import in_eval_mode
from ..process.randomness import seeded

_ONE_TIME_STEP = "If it takes one time step at a time, put its layers in MultiStep(*layers)"
_BATCH_FIRST = "If it takes (T, B, ...), give it the attribute batch_first = False"


class Findings(NamedTuple):
    outputs: int
    gives_time_first: bool
    is_causal: bool  # whether each time step has logits, which no later frame changes


def inspect_network(model: nn.Module, call: Callable[[Tensor], Tensor], sample: Tensor) -> Findings:
    """`call` runs the model from rest on batch-first frames, and `sample` is a batch of one."""
    times = sample.shape[1]
    with torch.inference_mode(False), torch.enable_grad(), in_eval_mode(model), _without_cudnn():
        for count in (size for size in (2, 3, 4) if size != times):
            earlier, probe = (sample[[0] * count].clone().requires_grad_() for _ in range(2))
            first, output = (_try(model, call, frames) for frames in (earlier, probe))
            if output.shape[:-1] != (count, count):  # or batch and time could not be told apart
                break
        if _reach(output, earlier).any() or not output.allclose(first, 1e-3, 1e-5, equal_nan=True):
            raise ValueError(
                "the network keeps a state from one batch to the next: start its neurons from "
                "rest at the top of forward"
            )
        steps = output[None] if output.ndim == 2 else output
        time_first = steps.ndim == 3 and len(steps) != count
        if steps.ndim != 3 or steps.shape[:2].count(count) != 1:
            raise ValueError(
                f"the network turns frames {tuple(probe.shape)} into {tuple(output.shape)}, "
                f"not into (B, T, classes) or (B, classes). {_BATCH_FIRST}"
            )
        steps = steps if time_first else steps.transpose(0, 1)
        if _reach(steps[:, -1], probe)[:-1].any() and not _has_batch_statistics(model):
            raise ValueError(f"the network mixes the samples of a batch. {_BATCH_FIRST}")
        is_causal = len(steps) == times > 1 and not _reach(steps[:-1], probe)[:, -1].any()
    return Findings(steps.shape[2], time_first, is_causal)


def _try(model: nn.Module, call: Callable[[Tensor], Tensor], probe: Tensor) -> Tensor:
    calls: list[nn.Module] = []
    with ExitStack() as hooks, seeded(0, probe.device):
        for module in model.modules():
            if _takes_one_time_step(module):
                hooks.enter_context(module.register_forward_hook(lambda m, *_: calls.append(m)))
        try:
            output = call(probe.clone())  # which the network may change in place
        except (RuntimeError, TypeError) as error:
            if is_out_of_memory(error):
                raise
            raise ValueError(
                f"the network fails on frames (B, T, ...) of shape {tuple(probe.shape)}: "
                f"{first_line(error)}. {_ONE_TIME_STEP}"
            ) from error
    if probe.shape[1] > 1 and calls and len(calls) == len(set(calls)):
        raise ValueError(f"the network runs its neurons once, not over time. {_ONE_TIME_STEP}")
    return output


def _takes_one_time_step(module: nn.Module) -> bool:
    if hasattr(module, "_memories"):  # SpikingJelly's MemoryModule
        return getattr(module, "step_mode", None) == "s"
    return isinstance(module, snntorch.SpikingNeuron) and hasattr(module, "reset_mem")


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
def _without_cudnn() -> Iterator[None]:
    cudnn = torch.backends.cudnn.enabled
    try:
        torch.backends.cudnn.enabled = False  # its RNNs have no gradient in eval mode
        yield
    finally:
        torch.backends.cudnn.enabled = cudnn
