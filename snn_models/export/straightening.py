"""Takes the detours through channels-last out of a traced program.

In torch they cost nothing. In ONNX each is a copy, and keeps a norm apart from its convolution.
"""

import math
import operator
from typing import Any

import torch
from torch import Tensor, fx

aten = torch.ops.aten
_COPIES = {aten.contiguous.default, aten.to.dtype}
_MOVES = {
    aten.flatten.using_ints, aten.movedim.int, aten.reshape.default, aten.stack.default,
    aten.unbind.int, aten.unflatten.int, aten.unsqueeze.default, operator.getitem,
}  # fmt: skip


def straighten(module: fx.GraphModule) -> None:
    """Where a row of moves leaves the values in their order, reshape its input at once."""
    schemas = (getattr(node.target, "_schema", None) for node in module.graph.nodes)
    if any(schema and schema.is_mutable for schema in schemas):
        return  # there it matters which tensors share memory
    rows: dict[fx.Node, tuple[fx.Node, Any]] = {}  # a row's input, and where its values now stand
    for node in module.graph.nodes:
        if node.target is aten.view.default:  # which depends on strides
            node.target = aten.reshape.default
        if row := _follow(node, rows):
            rows[node] = row
    for node, (source, places) in rows.items():
        before, after = source.meta["val"], node.meta["val"]
        if not isinstance(after, Tensor) or not all(type(n) is int for n in after.shape[1:]):
            continue
        if after.dtype == before.dtype and torch.equal(places.flatten(), _places(before).flatten()):
            is_same = str(before.shape) == str(after.shape)  # comparing would fix the batch
            node.target, node.kwargs = aten.alias.default if is_same else aten.reshape.default, {}
            node.args = (source,) if is_same else (source, [-1, *after.shape[1:]][: after.ndim])
    module.graph.eliminate_dead_code()
    module.recompile()


def _follow(node: fx.Node, rows: dict[fx.Node, tuple[fx.Node, Any]]) -> tuple[fx.Node, Any] | None:
    inputs = [n for n in node.all_input_nodes if not isinstance(n.meta.get("val"), torch.SymInt)]
    if node.target not in _MOVES | _COPIES or len(inputs) != 1:
        return None
    (first,), target = inputs, node.target
    if first not in rows and not isinstance(first.meta["val"], Tensor):
        return None
    source, places = rows.get(first) or (first, _places(first.meta["val"]))
    if target in _COPIES:
        return (source, places) if node.meta["val"].dtype == first.meta["val"].dtype else None
    arguments, keywords = fx.map_arg(
        (node.args, node.kwargs), lambda n: places if n is first else _traced_with(n.meta["val"])
    )
    return source, target(*arguments, **keywords)  # type: ignore[operator]


def _places(value: Tensor) -> Tensor:
    shape = [_traced_with(side) for side in value.shape]
    return torch.arange(math.prod(shape), dtype=torch.int32).view(shape)


def _traced_with(side: Any) -> int:
    return side if isinstance(side, int) else side.node.hint
