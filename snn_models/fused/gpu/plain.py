"""The plain definition as a back end: what the kernels must equal, and their stand-in.

It keeps the same table as they do, so it can go back through a layer that they ran.
"""

from typing import Any

import torch
from torch import Tensor

from ...functional.normalization import SumOverProcesses, batch_statistics, power_sums
from ..interface import Fired, Gradients, Layer


def forward(layer: Layer) -> Fired:
    norm, table = layer.norm, None
    if norm is not None:
        mean, variance = norm.running_mean, norm.running_var
        share = torch.zeros_like(mean)
        if layer.training:
            count, mean, variance = batch_statistics(norm, power_sums(layer.current))
            share = 1 / count
        rows = mean, (variance + norm.eps).rsqrt(), norm.weight, norm.bias, share
        table = torch.stack([row.float() for row in rows])
    total = _neuron_input(layer, table)
    output, membrane = _fire(layer, total)
    count_above = None
    if layer.with_count:
        spiking = layer._replace(dynamics=layer.dynamics._replace(negative_slope=None), pool=None)
        count_above = _fire(spiking, total)[0].count_nonzero()
    return Fired(
        output.to(layer.current.dtype),
        output.to(torch.uint8) if layer.with_bytes else None,
        membrane if layer.with_membrane else None,
        count_above,
        (table,),
    )


@torch.enable_grad()
def backward(
    layer: Layer, kept: tuple[Tensor | None, ...], output_grad: Tensor, membrane_grad: Tensor | None
) -> Gradients:
    table: Any = kept[0]
    sources = (*layer[:3], *layer.dynamics[:2], *((None, None) if table is None else table[2:4]))
    leaves: list[Any] = [s if s is None else s.detach().float().requires_grad_() for s in sources]
    current, shortcut, membrane, raw_decay, threshold, weight, bias = leaves
    dynamics = layer.dynamics._replace(raw_decay=raw_decay, threshold=threshold)
    layer = Layer(current, shortcut, membrane, dynamics, *layer[4:])
    if table is not None:
        mean, inverse = table[:2]
        if layer.training:  # the kept values, with the gradients of the batch's statistics
            centred = (current - mean).flatten(0, -2)
            moments = torch.stack([centred.sum(0), centred.square().sum(0)]) * table[4]
            if layer.group is not None:
                moments = SumOverProcesses.apply(moments, layer.group)
            mean_change, variance_change = moments - moments.detach()
            mean, inverse = mean + mean_change, inverse - inverse**3 / 2 * variance_change
        table = mean, inverse, weight, bias
    output, membrane = _fire(layer, _neuron_input(layer, table))
    product = (output * output_grad).sum()
    if membrane_grad is not None:
        product = product + (membrane * membrane_grad).sum()
    present = [leaf for leaf in leaves if leaf is not None]
    grads = iter(torch.autograd.grad(product, present, materialize_grads=True))
    found: list[Any] = [None if leaf is None else next(grads) for leaf in leaves]
    return Gradients(*found)


def _neuron_input(layer: Layer, table: Any) -> Tensor:
    total = layer.current.float()
    if table is not None:
        mean, inverse, weight, bias = table[:4]
        total = (total - mean) * (inverse * weight) + bias
    return total if layer.shortcut is None else total + layer.shortcut


def _fire(layer: Layer, total: Tensor) -> tuple[Tensor, Tensor]:
    output, membrane = layer.dynamics.run(total, layer.membrane)
    if layer.pool:
        output = layer.pool(output.movedim(-1, 2)).movedim(2, -1)
    return output.contiguous(), membrane
