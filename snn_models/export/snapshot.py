"""A copy of a network that a tracer may run, with its input and its state."""

import json
import math
from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from numbers import Integral
from typing import Any, NamedTuple

import snntorch
import torch
from torch import Tensor, nn

from tonic_esimagenet import is_out_of_memory

from ..errors import first_line
from ..fused.padding import Convolution
from ..fused.switch import is_known_code, plain_torch
from ..layers.multi_step import MultiStep, neurons_in
from ..layers.streaming import State
from ..networks.authors import AuthorsResNet
from ..networks.resnet import ResNet2D, SpikingResNet
from ..training.process.randomness import seeded
from ..training.results.trial import for_outputs

VERSION = 1  # of the metadata, and of the names of inputs and outputs


class Snapshot(NamedTuple):
    """On the CPU, in float32 and in eval mode."""

    model: Any
    shape: tuple[int, ...]  # of one sample's input: a frame if it `steps`, or else all of it
    steps: bool  # whether it takes one time step at a time
    metadata: dict[str, str]  # JSON

    def call(self, values: Tensor, state: State | None = None) -> tuple[Tensor, State]:
        return self.model.step(values, state) if self.steps else (self.model(values), {})

    def example(self, batch: int) -> tuple[Tensor, State]:
        """An input, and the state at rest."""
        values = 2 * torch.rand(batch, *self.shape)
        try:
            output, after = self.call(values)
        except RuntimeError as error:
            if is_out_of_memory(error):
                raise
            raise ValueError(
                f"the network fails on an input of shape {self.shape}: {first_line(error)}"
            ) from error
        if odd := [key for key, value in after.items() if not isinstance(value, Tensor)]:
            raise ValueError(f"a file holds only tensors as state, and {odd[0]!r} is not one")
        rest = {key: value.new_zeros(value.shape) for key, value in after.items()}
        from_zeros = self.call(values, rest)
        for key in (key for key in after if not _agree(after[key], from_zeros[1][key])):
            raise ValueError(f"a file starts from zeros, and the state {key!r} does not")
        if not _agree(output, from_zeros[0]):
            raise ValueError("the network's output is random, or its state does not start at zero")
        return values, rest


@contextmanager
def snapshot(model: nn.Module, known: dict[str, Any], size: Any) -> Iterator[Snapshot]:
    """Within the block it runs as plain torch, and draws none of the caller's random numbers."""
    with (
        torch.inference_mode(False),
        torch.no_grad(),
        torch.autocast("cpu", enabled=False),
        plain_torch(),
        seeded(0),
    ):
        shape = _sample_shape(model, known["input_shape"], size)
        is_2d = isinstance(model, AuthorsResNet) and model.conv1.in_channels == 1
        steps = isinstance(model, SpikingResNet | MultiStep) and not is_2d
        taken = Snapshot(_copy(model), shape[1:] if steps else shape, steps, {})
        if steps:
            _check_stepping(taken)
        elif neurons_in(model) and not is_2d:
            raise ValueError(
                f"{type(model).__name__} has neurons, but cannot be run one time step at a time: "
                "put its layers in MultiStep(*layers)"
            )
        if known["class_ids"]:
            known = for_outputs(known, taken.call(taken.example(1)[0])[0].shape[-1])
        facts = {key: known[key] for key in ("classes", "class_ids", "odg", "reconstruction")}
        facts["version"] = VERSION
        taken.metadata.update({key: json.dumps(value) for key, value in facts.items()})
        yield taken


def _copy(model: nn.Module) -> nn.Module:
    detached = {  # membranes left by a training pass, which `deepcopy` refuses
        id(value): value.detach().clone()
        for part in model.modules()
        for value in (vars(part) | part._buffers).values()
        if isinstance(value, Tensor) and not value.is_leaf
    }
    model = deepcopy(model, detached).to("cpu", torch.float32).eval()
    for part in model.modules():
        if isinstance(part, snntorch.SpikingNeuron):  # which branches on it: no tracer could
            part.reset_mechanism_val = int(part._buffers.pop("reset_mechanism_val"))
    return model


def _sample_shape(model: nn.Module, known: Any, size: Any) -> tuple[int, ...]:
    """(T, C, ...), or a 2D network's (C, H, W)."""
    if known and size is None:
        return known
    layers = [part for part in model.modules() if not list(part.children())]
    if size is None:
        if not isinstance(layers[0], nn.Linear):
            raise ValueError("no run tells the frames' size: give size=(width, height), or --size")
        return 8, layers[0].in_features
    sides = (size, size) if isinstance(size, Integral) else size
    if not (sides and isinstance(sides, tuple | list)) or not all(
        isinstance(side, Integral) and int(side) > 0 for side in sides
    ):
        raise ValueError(f"size is (width, height) in whole numbers from 1, not {size!r}")
    sides = tuple(map(int, sides[::-1]))
    if known and len(known) > len(sides):
        return *known[: -len(sides)], *sides
    first = next((part for part in layers if isinstance(part, Convolution | nn.Linear)), None)
    channels = getattr(first, "in_channels", 2)
    if isinstance(first, nn.Linear) and not first.in_features % math.prod(sides):
        channels = first.in_features // math.prod(sides)
    return (channels, *sides) if isinstance(model, ResNet2D) else (8, channels, *sides)


def _check_stepping(taken: Snapshot) -> None:
    """A user's block gets all time steps at once, and might look from one to another."""
    if all(map(is_known_code, taken.model.modules())):
        return
    frames = torch.stack([taken.example(1)[0] for _ in range(3)])
    # In float32, rounding alone may move a spike.
    if not (_steps_agree(taken.model, frames) or _steps_agree(taken.model, frames.double())):
        raise ValueError(
            "the network gives other outputs one time step at a time than for all at once: a "
            "block of your own mixes time steps, or is random"
        )


def _steps_agree(model: Any, frames: Tensor) -> bool:
    model, state = deepcopy(model).to(frames.dtype), None
    model.batch_first = False
    for frame, whole in zip(frames, getattr(model, "forward_steps", model)(frames), strict=False):
        output, state = model.step(frame, state)
        if not _agree(output, whole):
            return False
    return True


def _agree(first: Tensor, second: Tensor) -> bool:
    return first.shape == second.shape and torch.allclose(first, second, atol=1e-6, equal_nan=True)
