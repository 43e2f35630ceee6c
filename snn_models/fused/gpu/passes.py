"""A layer's launches: three each way with batch statistics, and nothing that waits for the GPU."""

import math
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ...functional.normalization import SumOverProcesses
from ...functional.steps import Pool
from ..interface import Fired, Gradients, Layer
from .kernels import norm as norm_kernels
from .kernels.backward import add_shares, fire_backward
from .kernels.forward import fire
from .variants import MAX_TILE_WIDTH, span, surrogate_name

WARPS = 4
# Of a thread: all that it can have, and as many as let three programs share a multiprocessor.
# Left to choose, ptxas spills a few.
ALL_REGISTERS, FEW_REGISTERS = 255, 168
SUMMING_PROGRAMS = 1024  # several for each multiprocessor, and few enough to add up at once
NO_POOL = Pool(1, 1)


class Grid(NamedTuple):
    """Programs for `parts` of the pixels in each of `blocks` of the channels."""

    parts: int
    blocks: int
    rows: int
    width: int

    @property
    def programs(self) -> int:
        return self.parts * self.blocks


def _grid(pixels: int, channels: int, *, per_thread: int, summing: bool = False) -> Grid:
    width = min(1 << (channels - 1).bit_length(), MAX_TILE_WIDTH)
    rows, blocks = 32 * WARPS * per_thread // width, math.ceil(channels / width)
    parts = math.ceil(pixels / rows)
    if summing:  # a program goes through several tiles, even in the small example that checks it
        parts = min(math.ceil(parts / 2), math.ceil(SUMMING_PROGRAMS / blocks))
    return Grid(parts, blocks, rows, width)


def _grid_for_totals(channels: int) -> Grid:
    return Grid(1, math.ceil(channels / 4), 128, 4)


def launch(
    kernel: Any, grid: Grid, *arguments: Any, registers: int = ALL_REGISTERS, **constants: Any
) -> None:
    kernel[(grid.programs,)](
        *arguments, **constants, ROWS=grid.rows, WIDTH=grid.width,
        num_warps=WARPS, maxnreg=registers, enable_fp_fusion=False,
    )  # fmt: skip


def forward(layer: Layer) -> Fired:
    current, pool = layer.current, layer.pool or NO_POOL
    batch, steps, height, width, channels = current.shape
    table = None if layer.norm is None else _table(layer)
    down, across = (math.ceil((side + pool.padding) / pool.stride) for side in (height, width))
    grid = _grid(batch * down * across, channels, per_thread=4 if layer.pool else 8)

    def new(is_wanted: bool, dtype: torch.dtype, *shape: int) -> Tensor | None:
        return current.new_empty(shape, dtype=dtype) if is_wanted else None

    output = current.new_empty(batch, steps, pool.side(height), pool.side(width), channels)
    as_bytes = new(layer.with_bytes, torch.uint8, *output.shape)
    winners = new(pool.size > 1 and not pool.average, torch.uint8, *output.shape)
    membrane = new(layer.with_membrane, torch.float32, batch, height, width, channels)
    counts = new(layer.with_count, torch.int64, grid.programs)
    launch(
        fire, grid, *_inputs(layer), table, output, as_bytes, winners, membrane, counts,
        *current.shape, ANALOG=layer.dynamics.negative_slope is not None, **_settings(layer),
    )  # fmt: skip
    return Fired(output, as_bytes, membrane, counts, (table, winners))


def backward(
    layer: Layer, kept: tuple[Tensor | None, ...], output_grad: Tensor, membrane_grad: Tensor | None
) -> Gradients:
    current, shortcut, (table, winners) = layer.current, layer.shortcut, kept
    batch, steps, height, width, channels = current.shape
    grid, held = _grid(batch * height * width, channels, per_thread=4, summing=True), span(layer)

    def floats(*shape: int) -> Tensor:
        return current.new_empty(shape, dtype=torch.float32)

    input_grad, is_scaled = torch.empty_like(current), table is not None and not layer.training
    shortcut_grad = None
    if shortcut is not None:
        dtype = shortcut.dtype if shortcut.is_floating_point() else current.dtype
        is_same = dtype == current.dtype and not is_scaled
        shortcut_grad = input_grad if is_same else torch.empty_like(current, dtype=dtype)
    first_grad = None if layer.membrane is None else floats(*layer.membrane.shape)
    decays, thresholds = map(len, layer.dynamics[:2])
    shares = [floats(grid.parts if n > 1 else grid.programs, n) for n in (decays, thresholds)]
    norm_shares = None if table is None else floats(grid.parts, 2, channels)
    waypoints = floats(grid.programs, max(math.ceil(steps / held) - 2, 1), grid.rows, grid.width)
    is_light = layer.pool is None and decays == thresholds == 1 and not layer.with_membrane
    launch(
        fire_backward, grid, *_inputs(layer), table, winners, output_grad, membrane_grad, waypoints,
        input_grad, None if shortcut_grad is input_grad else shortcut_grad, first_grad,
        *shares, norm_shares, *current.shape, SURROGATE=surrogate_name(layer), SCALED=is_scaled,
        SPAN=held, **_settings(layer), registers=FEW_REGISTERS if is_light else ALL_REGISTERS,
    )  # fmt: skip

    neuron_grads = floats(decays), floats(thresholds)
    norm_grads = None if table is None else floats(2, channels)
    launch(
        add_shares, _grid_for_totals(2 * channels), *shares, norm_shares, *neuron_grads, norm_grads,
        decays, thresholds, grid.parts, grid.programs, 2 * channels,
    )  # fmt: skip

    current_grad = input_grad
    if layer.training:
        if shortcut_grad is input_grad:
            current_grad = torch.empty_like(current)
        sums = (
            norm_grads if layer.group is None else SumOverProcesses.apply(norm_grads, layer.group)
        )
        pixels = current.numel() // channels
        launch(
            norm_kernels.through_statistics, _grid(pixels, channels, per_thread=16),
            current, input_grad, table, sums, current_grad, pixels, channels,
        )  # fmt: skip
    weight_grad, bias_grad = (None, None) if norm_grads is None else norm_grads.unbind()
    return Gradients(current_grad, shortcut_grad, first_grad, *neuron_grads, weight_grad, bias_grad)


def _table(layer: Layer) -> Tensor:
    current, norm, sums = layer.current, layer.norm, None
    channels = current.shape[-1]
    if layer.training:
        pixels = current.numel() // channels
        grid = _grid(pixels, channels, per_thread=16, summing=True)
        sums = current.new_empty(grid.parts, 3, channels, dtype=torch.float64)
        launch(norm_kernels.power_sums, grid, current, sums, pixels, channels)
        if layer.group is not None:
            sums = SumOverProcesses.apply(sums.sum(0, keepdim=True), layer.group)
    table = current.new_empty(5, channels, dtype=torch.float32)
    launch(
        norm_kernels.fill_table, _grid_for_totals(channels), sums, norm.weight, norm.bias,
        norm.running_mean, norm.running_var, norm.num_batches_tracked, table,
        0 if sums is None else len(sums), channels, float(norm.momentum), float(norm.eps),
    )  # fmt: skip
    return table


def _inputs(layer: Layer) -> tuple[Tensor | None, ...]:
    return *layer[:3], *(values.contiguous() for values in layer.dynamics[:2])


def _settings(layer: Layer) -> dict[str, Any]:
    dynamics: Any = layer.dynamics
    pool, slope = layer.pool or NO_POOL, dynamics.negative_slope
    return {
        "steepness": float(dynamics.spike_grad.sharpness if slope is None else slope),
        "RESET": dynamics.reset,
        "DELAYED": dynamics.reset_delay or dynamics.reset == "none",
        "IS_LOGIT": dynamics.decay_is_logit,
        "DECAYS": len(dynamics.raw_decay) > 1,
        "THRESHOLDS": len(dynamics.threshold) > 1,
        "SIZE": pool.size,
        "STRIDE": pool.stride,
        "PADDING": pool.padding,
    }
