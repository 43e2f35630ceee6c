"""One time step with its state as inputs and outputs, or the whole of a network without state."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import onnx
import torch
from torch import Tensor, nn

from ..errors import first_line
from .snapshot import Snapshot, snapshot
from .straightening import straighten

OPSET = 18


class _Flat(nn.Module):
    """Takes and gives the state as tensors in a row."""

    def __init__(self, network: Snapshot, keys: list[str]) -> None:
        super().__init__()
        self.model, self.call, self.keys = network.model, network.call, keys

    def forward(self, values: Tensor, state: list[Tensor]) -> tuple[Tensor, ...]:
        output, after = self.call(values, dict(zip(self.keys, state, strict=True)))
        return output, *(after[key] for key in self.keys)


def encode(model: nn.Module, known: dict[str, Any], size: Any) -> bytes:
    with snapshot(model, known, size) as network, _quietly():
        (values, state), (_, alone) = network.example(2), network.example(1)
        batch = torch.export.Dim.DYNAMIC
        axes = [
            {axis: batch for axis, side in enumerate(alone[key].shape) if side != value.shape[axis]}
            for key, value in state.items()
        ]
        try:
            # Traced here: on its own, ONNX's exporter may settle for the branch that it saw taken.
            program = torch.export.export(
                _Flat(network, list(state)),
                (values, list(state.values())),
                dynamic_shapes=({0: batch}, axes),
                strict=False,
            )
            straighten(program.graph_module)
            converted: Any = torch.onnx.export(
                program,
                input_names=["frame" if network.steps else "input", *(f"state.{k}" for k in state)],
                output_names=["logits", *(f"next.state.{key}" for key in state)],
                opset_version=OPSET,
                dynamo=True,
                verbose=False,
            )
        except (RuntimeError, ValueError) as error:
            cause = first_line(error.__cause__ or error)
            raise ValueError(f"ONNX cannot express this network: {cause}") from error
    proto = converted.model_proto
    _tidy(proto.graph)
    onnx.helper.set_model_props(proto, network.metadata)
    return proto.SerializeToString()


def _tidy(graph: onnx.GraphProto) -> None:
    """Name the batch, and drop the exporter's notes, which hold the user's paths and code."""
    for value in (*graph.input, *graph.output):
        for side in value.type.tensor_type.shape.dim:
            if side.dim_param.isidentifier():
                side.dim_param = "batch"
    graph.ClearField("value_info")
    for part in (graph, *graph.node, *graph.input, *graph.output, *graph.initializer):
        part.ClearField("metadata_props")


@contextmanager
def _quietly() -> Iterator[None]:
    """The exporter warns of its own insides, and of torchvision's absence."""
    before = logging.root.manager.disable
    logging.disable(max(before, logging.WARNING))
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(before)
