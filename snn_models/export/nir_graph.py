"""A NIR graph, built from the few nodes that importers run alike.

NIR has no node that adds: a node takes the sum of its edges. It has no norm either: scales and
shifts go into the weights before them.
"""

import math
import re
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import nir
import numpy as np
import torch
from torch import Tensor

DT = 1e-4  # the seconds of one time step, which snnTorch's importer assumes
_LEAST_LEAK = 2.0**-30  # float32 loses it. snnTorch's importer makes a `nir.IF` leak a tenth


class InexpressibleError(Exception):
    """Why NIR cannot hold a layer. The tracer adds which."""


@dataclass(eq=False)
class Node:
    label: str
    content: Any
    inputs: tuple["Node", ...] = field(repr=False)
    number: int


class Signal(NamedTuple):
    """The sum of what some nodes send, for one sample and one time step."""

    nodes: tuple[Node, ...]
    shape: tuple[int, ...]


class Graph:
    def __init__(self, shape: tuple[int, ...]) -> None:
        self.label, self.count = "input", 0  # the label is for the nodes that come next
        self.input = self._add(nir.Input(np.array(shape)), Signal((), ()), shape)

    def finish(self, output: Signal, metadata: dict[str, str]) -> nir.NIRGraph:
        """Of the nodes that the output needs, numbered in the order in which they run."""
        self.label = "output"
        if len(output.nodes) > 1:  # snnTorch's importer adds the edges of every node but this
            output = self._identity(output)
        waiting = list(self._add(nir.Output(np.array(output.shape)), output, output.shape).nodes)
        needed = set()
        while waiting:
            if (node := waiting.pop()) not in needed:
                needed.add(node)
                waiting += node.inputs
        names = {
            node: f"{place:03}_" + re.sub(r"\W", "_", node.label)
            for place, node in enumerate(sorted(needed, key=lambda node: node.number))
        }
        edges = [(names[source], name) for node, name in names.items() for source in node.inputs]
        return nir.NIRGraph({name: node.content for node, name in names.items()}, edges, metadata)

    def sum(self, first: Signal, second: Signal) -> Signal:
        if first.shape != second.shape:
            first, second = self.flatten(first), self.flatten(second)
        if set(first.nodes) & set(second.nodes):  # two nodes have at most one edge
            second = self._identity(second)
        return Signal(first.nodes + second.nodes, first.shape)

    def flatten(self, signal: Signal) -> Signal:
        if len(signal.shape) == 1:
            return signal
        return self._add(nir.Flatten(signal.shape, 0), signal, (math.prod(signal.shape),))

    def linear(self, signal: Signal, weight: Tensor, bias: Tensor | None) -> Signal:
        bias = torch.zeros(len(weight)) if bias is None else bias
        return self._add(nir.Affine(_array(weight), _array(bias)), signal, (len(weight),))

    def convolve(
        self, signal: Signal, weight: Tensor, bias: Tensor | None = None, stride: Any = 1,
        padding: Any = 0, dilation: Any = 1, groups: int = 1,
    ) -> Signal:  # fmt: skip
        if len(set(weight.shape[2:])) > 1:
            raise InexpressibleError("the nir library takes every kernel for a square")
        # The library cannot read groups back, so they become zeros between the groups.
        rows, columns = len(weight) // groups, weight.shape[1]
        dense = weight.new_zeros(len(weight), signal.shape[0], *weight.shape[2:])
        for group, part in enumerate(weight.split(rows)):
            dense[group * rows :, group * columns :][:rows, :columns] = part
        bias = torch.zeros(len(weight)) if bias is None else bias
        is_2d = weight.ndim == 4
        sides, stride, padding, dilation = (
            value if isinstance(value, str) else pair(value) if is_2d else pair(value)[0]
            for value in (signal.shape[1:], stride, padding, dilation)
        )
        kind = nir.Conv2d if is_2d else nir.Conv1d
        node = kind(sides, _array(dense), stride, padding, dilation, 1, _array(bias))
        return self._add(node, signal, node.output_type["output"])

    def average(self, signal: Signal, window: Any, stride: Any = None, padding: Any = 0) -> Signal:
        """Padding counts as zeros."""
        window, stride, padding = (np.array(pair(v)) for v in (window, stride or window, padding))
        sides = (signal.shape[1:] + 2 * padding - window) // stride + 1
        return self._add(nir.AvgPool2d(window, stride, padding), signal, (signal.shape[0], *sides))

    def maximum(self, signal: Signal, window: Any, stride: Any, padding: Any) -> Signal:
        """Neurons that one spike in their window fires, so that they are always left at rest."""
        if len(signal.nodes) > 1 or not isinstance(signal.nodes[0].content, nir.LIF | nir.CubaLIF):
            raise InexpressibleError("NIR can take the maximum only of a neuron's spikes")
        mean = self.average(signal, window, stride, padding)
        return self.fire(mean, torch.tensor(0.5 / math.prod(pair(window))), torch.tensor(0.5))

    def scale(self, signal: Signal, factor: Tensor, shift: Tensor) -> Signal:
        """`signal * factor + shift`, with one of each for a channel."""
        if not all(isinstance(n.content, nir.Affine | nir.Conv1d | nir.Conv2d) for n in signal[0]):
            signal = self._identity(signal)
        nodes: list[Node] = []
        for node in signal.nodes:  # new ones, as others may need the old
            weight, bias = (torch.tensor(v) for v in (node.content.weight, node.content.bias))
            weight = (weight.movedim(0, -1) * factor).movedim(-1, 0)
            bias = bias * factor + (0 if nodes else shift)
            content = replace(node.content, weight=_array(weight), bias=_array(bias))
            nodes.append(replace(node, content=content))
        return Signal(tuple(nodes), signal.shape)

    def fire(
        self, signal: Signal, threshold: Tensor, beta: Tensor, alpha: Tensor | None = None
    ) -> Signal:
        """Neurons that reset to zero. With `alpha`, their synapses have a current that decays."""
        threshold = threshold.expand(1, *signal.shape)[0]
        channels = by_channel(threshold)
        if channels is not None and channels.unique().numel() > 1 and channels.min() > 0:
            # Importers take one threshold for a layer.
            signal = self.scale(signal, 1 / channels.double(), torch.zeros(()))
            threshold = torch.ones(signal.shape)

        def steps(decay: Tensor) -> np.ndarray:
            leak = (1 - decay.double().clamp(0, 1)).clamp(min=_LEAST_LEAK)
            return _array((1 / leak).expand(1, *signal.shape)[0])

        r = steps(beta)
        common = {"r": r, "v_leak": np.zeros_like(r), "v_threshold": _array(threshold)}
        if alpha is None:
            return self._add(nir.LIF(tau=r * DT, **common), signal, signal.shape)
        node = nir.CubaLIF(tau_syn=steps(alpha) * DT, tau_mem=r * DT, w_in=steps(alpha), **common)
        return self._add(node, signal, signal.shape)

    def _identity(self, signal: Signal) -> Signal:
        weight, rank = torch.eye(signal.shape[0]), len(signal.shape) - 1
        if rank > 2:
            raise InexpressibleError("NIR has no weights for volumes")
        if rank:
            return self.convolve(signal, weight.view(*weight.shape, *[1] * rank))
        return self.linear(signal, weight, None)

    def _add(self, content: Any, source: Signal, shape: Any) -> Signal:
        self.count += 1
        node = Node(self.label, content, source.nodes, self.count)
        return Signal((node,), tuple(map(int, shape)))


def by_channel(values: Tensor) -> Tensor | None:
    """(C,) for values (C, ...), unless they vary within a channel."""
    rows = values.reshape(len(values), -1)
    return rows[:, 0] if (rows == rows[:, :1]).all() else None


def pair(value: Any) -> tuple[int, ...]:
    return tuple(np.broadcast_to(value, 2).tolist())


def _array(values: Tensor) -> np.ndarray:
    return values.detach().float().contiguous().numpy()
