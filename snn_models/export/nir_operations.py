"""What torch's operations and snnTorch's neurons become in a NIR graph.

Each function in `OPERATIONS` takes the graph, and then torch's own arguments.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import snntorch
import torch
from torch import Tensor

from ..layers.neurons import LIAF, LIF
from .nir_graph import Graph, InexpressibleError, Signal, by_channel, pair


class Traced(NamedTuple):
    """A tensor that depends on the input. `places` has its shape, and indexes the flat signal."""

    signal: Signal
    places: Tensor

    def whole(self) -> Signal:
        if not torch.equal(self.places.flatten(), torch.arange(math.prod(self.signal.shape))):
            raise InexpressibleError("NIR cannot reorder, repeat or leave out a layer's values")
        return self.signal

    def shaped(self, graph: Graph, rank: int) -> Signal:
        """The signal, in the shape of the tensor's last `rank` axes."""
        signal, shape = self.whole(), tuple(self.places.shape[-rank:])
        if shape == (self.places.numel(),):
            return graph.flatten(signal)
        if shape != signal.shape:
            raise InexpressibleError(f"NIR cannot take values {signal.shape} as {shape}")
        return signal


def fire(graph: Graph, neuron: Any, current: Traced) -> Signal:
    if reason := _why_no_node(neuron):
        raise InexpressibleError(reason)
    alpha = neuron.alpha if type(neuron) is snntorch.Synaptic else None
    signal = current.shaped(graph, current.places.ndim - 1)
    return graph.fire(signal, neuron.threshold, neuron.beta, alpha)


def _why_no_node(neuron: Any) -> str | None:
    if isinstance(neuron, LIAF):
        return "it sends analog values, and NIR's neurons send spikes"
    if type(neuron) not in (LIF, snntorch.Leaky, snntorch.Synaptic):
        return "only LIF, Leaky and Synaptic have a node in NIR"
    built_with = neuron.state_function.__name__
    if neuron.reset_mechanism != "zero" or built_with not in ("state_function", "_base_zero"):
        return "NIR's neurons reset to a fixed value: train it with reset_mechanism='zero'"
    if type(neuron) is snntorch.Synaptic and neuron.reset_delay:
        return "it loses the input that follows a spike: train it with reset_delay=False"
    if neuron.inhibition or neuron.state_quant or (neuron.graded_spikes_factor != 1).any():
        return "NIR has no inhibition, state_quant or graded spikes"
    if (neuron.threshold < 0).any():
        return "its threshold is below zero, where importers reset it in another way"
    excess = torch.tensor([-2, -0.3, -1e-4, 0, 1e-4, 0.3, 2])
    if not torch.equal(neuron.spike_grad(excess).float(), (excess > 0).float()):
        return "its spike_grad does not send 1 exactly where the membrane is above the threshold"
    return None


def _convolve(graph: Graph, input: Traced, weight: Tensor, *rest: Any, **more: Any) -> Signal:
    return graph.convolve(input.shaped(graph, weight.ndim - 1), weight, *rest, **more)


def _linear(graph: Graph, input: Traced, weight: Tensor, bias: Tensor | None = None) -> Signal:
    return graph.linear(input.shaped(graph, 1), weight, bias)


def _batch_norm(
    graph: Graph, input: Traced, running_mean: Tensor, running_var: Tensor, weight: Any = None,
    bias: Any = None, training: bool = False, momentum: float = 0.1, eps: float = 1e-5,
) -> Signal:  # fmt: skip
    if training:
        raise InexpressibleError("it has no running statistics, and NIR has no norm")
    factor = (1 if weight is None else weight) / (running_var.double() + eps).sqrt()
    shift = (0 if bias is None else bias) - running_mean * factor
    return graph.scale(input.shaped(graph, input.places.ndim - 1), factor, shift)


def _max_pool(
    graph: Graph, input: Traced, kernel_size: Any, stride: Any = None, padding: Any = 0,
    dilation: Any = 1, ceil_mode: bool = False, return_indices: bool = False,
) -> Signal:  # fmt: skip
    if pair(dilation) != (1, 1) or ceil_mode or return_indices:
        raise InexpressibleError("NIR's pools have no dilation, ceil_mode or indices")
    return graph.maximum(input.shaped(graph, 3), kernel_size, stride, padding)


def _average_pool(
    graph: Graph, input: Traced, kernel_size: Any, stride: Any = None, padding: Any = 0,
    ceil_mode: bool = False, count_include_pad: bool = True, divisor_override: Any = None,
) -> Signal:  # fmt: skip
    if ceil_mode or divisor_override or (any(pair(padding)) and not count_include_pad):
        raise InexpressibleError("NIR's pools have no ceil_mode, and divide by the whole window")
    return graph.average(input.shaped(graph, 3), kernel_size, stride, padding)


def _adaptive_pool(graph: Graph, input: Traced, output_size: Any) -> Signal:
    signal = input.shaped(graph, 3)
    wanted = output_size if isinstance(output_size, tuple | list) else pair(output_size)
    windows = [divmod(side, n or side) for side, n in zip(signal.shape[1:], wanted, strict=True)]
    if any(left for _, left in windows):
        raise InexpressibleError(f"its windows differ in size, as it gets {signal.shape[1:]}")
    return graph.average(signal, [window for window, _ in windows])


def _mean(graph: Graph, input: Traced, dim: Any, keepdim: bool = False) -> Signal:
    axes = (dim,) if isinstance(dim, int) else tuple(dim or range(input.places.ndim))
    signal, sides = input.signal, input.signal.shape[1:]
    if len(sides) != 2 or math.prod(input.places.shape[axis] for axis in axes) != math.prod(sides):
        raise InexpressibleError("NIR takes a mean only over height and width")
    moved = input.places.movedim(axes, tuple(range(-len(axes), 0))).flatten(-len(axes))
    return graph.average(Traced(signal, moved.sort().values).whole(), sides)


def _times(graph: Graph, value: Traced, factor: Any, shift: Any = 0) -> Signal:
    signal, constants = value.whole(), []
    for constant in (factor, shift):
        spread = torch.as_tensor(constant).double() * torch.ones(value.places.shape)
        fits = spread.numel() == value.places.numel()
        if not fits or (channels := by_channel(spread.reshape(signal.shape))) is None:
            raise InexpressibleError("NIR's weights hold only one constant for each channel")
        constants.append(channels)
    return graph.scale(signal, *constants)


def _add(graph: Graph, input: Any, other: Any, alpha: float = 1, sign: int = 1) -> Signal:
    if not isinstance(other, Traced):
        return _times(graph, input, 1, other * alpha * sign)
    if not isinstance(input, Traced):
        return _times(graph, other, alpha * sign, input)
    if input.places.shape != other.places.shape:
        raise InexpressibleError("NIR adds only values of one shape")
    second = other.whole() if alpha * sign == 1 else _times(graph, other, alpha * sign)
    return graph.sum(input.whole(), second)


def _multiply(graph: Graph, input: Any, other: Any, power: int = 1) -> Signal:
    if isinstance(other, Traced) and (power != 1 or isinstance(input, Traced)):
        raise InexpressibleError("NIR multiplies and divides only by constants")
    value, constant = (other, input) if isinstance(other, Traced) else (input, other)
    return _times(graph, value, torch.as_tensor(constant).double() ** power)


def _above(graph: Graph, input: Any, other: Any) -> Signal:
    """A neuron without a memory."""
    is_zero = isinstance(other, int | float) and other == 0
    excess = input.whole() if is_zero else _add(graph, input, other, sign=-1)
    return graph.fire(excess, torch.zeros(()), torch.zeros(()))


OPERATIONS: dict[str, Callable[..., Signal]] = {
    "conv1d": _convolve,
    "conv2d": _convolve,
    "linear": _linear,
    "batch_norm": _batch_norm,
    "max_pool2d": _max_pool,
    "avg_pool2d": _average_pool,
    "adaptive_avg_pool2d": _adaptive_pool,
    "mean": _mean,
    "add": _add,
    "sub": partial(_add, sign=-1),
    "rsub": lambda graph, input, other: _add(graph, other, input, sign=-1),
    "gt": _above,
    "neg": partial(_multiply, other=-1),
    "mul": _multiply,
    "div": partial(_multiply, power=-1),
}
