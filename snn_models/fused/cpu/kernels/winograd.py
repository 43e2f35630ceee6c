"""3×3 convolution of channels-last images with a quarter of the multiplications.

Each 4×4 output tile and each filter is transformed to 36 *points*, and at each point the
convolution is a matrix product (Lavin and Gray 2016). A thread takes a *block* of tiles and a
*panel* of 64 filters at a time, so that the transformed data never leaves the cache.
"""

from typing import Any, NamedTuple

from . import tiles
from .launch import Buffer, kernel, share
from .simd import (
    CPU_FEATURES,
    LANES,
    Vec,
    advance,
    gather,
    inline,
    load,
    read,
    read_one,
    scatter,
    splat,
    store,
    write,
)
from .tiles import read_six, write_six

PANEL = 4 * LANES
POINTS = 36
# The columns of a panel that are multiplied at once. AVX2 has a quarter of the room in registers.
_STRIP_WIDTH = PANEL if CPU_FEATURES.get("avx512f") else LANES

Four = tuple[Vec, Vec, Vec, Vec]


class Convolving(NamedTuple):
    images: int
    height: int
    width: int
    channels: int
    filters: int
    input: Buffer
    output: Buffer  # or, for the weights' gradient, the output's
    weight: Buffer  # float32; or its gradient, one for each share of the tiles
    filter_stride: int
    channel_stride: int
    flipped: int  # whether the nine taps are taken backwards
    panel_shares: int  # the threads form a grid: shares of the panels × shares of the tiles
    block: int  # tiles in a block, a multiple of 4
    kept_panels: int  # transformed panels that a thread keeps for its later blocks, or 1
    scratch: Buffer  # float32 (parts, scratch_length)
    scratch_length: int


@inline
def point_strides(block: int, channels: int) -> tuple[int, int, int]:
    """From point to point of inputs, products and weights. The padding avoids cache conflicts."""
    return block * (channels + LANES) + LANES, block * PANEL + LANES, channels * PANEL + LANES


@inline
def _workspace(job: Convolving, part: int) -> tuple[int, int, int]:
    input_stride, product_stride, _ = point_strides(job.block, job.channels)
    inputs = advance(job.scratch, part * job.scratch_length)
    products = advance(inputs, POINTS * input_stride)
    return inputs, products, advance(products, POINTS * product_stride)


@inline
def _shares(job: Convolving, part: int, parts: int) -> tuple[tuple[int, int], tuple[int, int]]:
    """This thread's tiles and panels."""
    count = job.images * ((job.height + 3) // 4) * ((job.width + 3) // 4)
    return (
        share(count, part // job.panel_shares, parts // job.panel_shares),
        share(job.filters // PANEL, part % job.panel_shares, job.panel_shares),
    )


@inline
def _corner(job: Convolving, tile: int) -> tuple[int, int, int]:
    """A tile's top row and left column, and that pixel's index in the batch."""
    rest, across = divmod(tile, (job.width + 3) // 4)
    image, down = divmod(rest, (job.height + 3) // 4)
    return 4 * down, 4 * across, (image * job.height + 4 * down) * job.width + 4 * across


@inline
def _padded(job: Convolving, buffer: int, index: int, x: int) -> Vec:
    return load(buffer, index) if 0 <= x < job.width else splat(0.0)


@inline
def _transform_inputs(job: Convolving, first: int, count: int, inputs: int) -> None:
    channels, source = job.channels, job.input
    stride, _, _ = point_strides(job.block, channels)
    for tile in range(count):
        y, x, pixel = _corner(job, first + tile)
        for channel in range(0, channels, LANES):
            place = tile * (channels + LANES) + channel
            for row in range(6):
                i = (pixel + (row - 1) * job.width) * channels + channel
                left = x if 0 <= y + row - 1 < job.height else -6  # a row of padding
                line = (
                    _padded(job, source, i - channels, left - 1),
                    _padded(job, source, i, left),
                    _padded(job, source, i + channels, left + 1),
                    _padded(job, source, i + 2 * channels, left + 2),
                    _padded(job, source, i + 3 * channels, left + 3),
                    _padded(job, source, i + 4 * channels, left + 4),
                )
                write_six(inputs, place + 6 * row * stride, stride, tiles.inputs(line))
            for top in range(place, place + 6 * stride, stride):
                write_six(inputs, top, 6 * stride, tiles.inputs(read_six(inputs, top, 6 * stride)))


@inline
def _transform_weights(job: Convolving, panel: int, weights: int) -> None:
    _, _, stride = point_strides(job.block, job.channels)
    first_tap, next_tap, apart = 8 * job.flipped, 1 - 2 * job.flipped, job.filter_stride
    for channel in range(job.channels):
        for lane in range(0, PANEL, LANES):
            start = (panel * PANEL + lane) * apart + channel * job.channel_stride + first_tap
            place = channel * PANEL + lane
            for row in range(3):
                i = start + 3 * row * next_tap
                line = tiles.taps(
                    gather(job.weight, i, apart),
                    gather(job.weight, i + next_tap, apart),
                    gather(job.weight, i + 2 * next_tap, apart),
                )
                write_six(weights, place + 6 * row * stride, stride, line)
            for top in range(place, place + 6 * stride, stride):
                g = read_six(weights, top, 6 * stride)
                write_six(weights, top, 6 * stride, tiles.taps(g[0], g[1], g[2]))


@inline
def _store_outputs(job: Convolving, first: int, count: int, panel: int, products: int) -> None:
    _, stride, _ = point_strides(job.block, job.channels)
    for tile in range(count):
        y, x, pixel = _corner(job, first + tile)
        for lane in range(0, PANEL, LANES):
            place = tile * PANEL + lane
            for top in range(place, place + 6 * stride, stride):
                column = tiles.outputs(read_six(products, top, 6 * stride))
                for row in range(4):
                    write(products, top + 6 * row * stride, column[row])
            for row in range(min(4, job.height - y)):
                line = tiles.outputs(read_six(products, place + 6 * row * stride, stride))
                start = (pixel + row * job.width) * job.filters + panel * PANEL + lane
                for dx in range(4):
                    if x + dx < job.width:
                        store(job.output, start + dx * job.filters, line[dx])


@inline
def _transform_output_grads(
    job: Convolving, first: int, count: int, panel: int, grads: int
) -> None:
    """The transpose of `_store_outputs`."""
    _, stride, _ = point_strides(job.block, job.channels)
    filters, source = job.filters, job.output
    for tile in range(count):
        y, x, pixel = _corner(job, first + tile)
        for lane in range(0, PANEL, LANES):
            place = tile * PANEL + lane
            for row in range(4):
                i = (pixel + row * job.width) * filters + panel * PANEL + lane
                left = x if y + row < job.height else -6
                line = tiles.outputs_transposed(
                    _padded(job, source, i, left),
                    _padded(job, source, i + filters, left + 1),
                    _padded(job, source, i + 2 * filters, left + 2),
                    _padded(job, source, i + 3 * filters, left + 3),
                )
                write_six(grads, place + 6 * row * stride, stride, line)
            for top in range(place, place + 6 * stride, stride):
                g = read_six(grads, top, 6 * stride)
                write_six(grads, top, 6 * stride, tiles.outputs_transposed(g[0], g[1], g[2], g[3]))


@inline
def _store_weight_grads(job: Convolving, panel: int, grads: int, target: int) -> None:
    """The transpose of `_transform_weights`."""
    _, _, stride = point_strides(job.block, job.channels)
    for lane in range(0, PANEL, LANES):
        for channel in range(job.channels):
            start = (panel * PANEL + lane) * job.filter_stride + channel * job.channel_stride
            place = channel * PANEL + lane
            for top in range(place, place + 6 * stride, stride):
                column = tiles.taps_transposed(read_six(grads, top, 6 * stride))
                for row in range(3):
                    write(grads, top + 6 * row * stride, column[row])
            for row in range(3):
                line = tiles.taps_transposed(read_six(grads, place + 6 * row * stride, stride))
                for dx in range(3):
                    scatter(target, start + 3 * row + dx, job.filter_stride, line[dx])


@inline
def _strip(floats: int, row: int) -> Four:
    """A row of a strip. A narrow one is repeated to make four, which the compiler undoes."""
    line = advance(floats, row * PANEL)
    return (
        read(line, 0),
        read(line, LANES % _STRIP_WIDTH),
        read(line, (2 * LANES) % _STRIP_WIDTH),
        read(line, (3 * LANES) % _STRIP_WIDTH),
    )


@inline
def _add_scaled(sums: Four, factor: float, line: Four) -> Four:
    return (
        sums[0] + factor * line[0],
        sums[1] + factor * line[1],
        sums[2] + factor * line[2],
        sums[3] + factor * line[3],
    )


@inline
def _multiply(
    left: int, down: int, across: int, right: int, result: int, rows: int, depth: int, adding: bool
) -> None:
    """result (rows, PANEL) = left (rows, depth; strides `down`, `across`) × right (depth, PANEL).

    Four rows of a strip at a time, in half of the registers.
    """
    for column in range(0, PANEL, _STRIP_WIDTH):
        factors, sums = advance(right, column), advance(result, column)
        for row in range(0, rows, 4):
            a = b = c = d = (splat(0.0), splat(0.0), splat(0.0), splat(0.0))
            if adding:
                a, b = _strip(sums, row), _strip(sums, row + 1)
                c, d = _strip(sums, row + 2), _strip(sums, row + 3)
            for k in range(depth):
                line, i = _strip(factors, k), row * down + k * across
                a = _add_scaled(a, read_one(left, i), line)
                b = _add_scaled(b, read_one(left, i + down), line)
                c = _add_scaled(c, read_one(left, i + 2 * down), line)
                d = _add_scaled(d, read_one(left, i + 3 * down), line)
            for j in range(_STRIP_WIDTH // LANES):
                place = row * PANEL + j * LANES
                write(sums, place, a[j])
                write(sums, place + PANEL, b[j])
                write(sums, place + 2 * PANEL, c[j])
                write(sums, place + 3 * PANEL, d[j])


@kernel(Convolving)
def convolve(jobs: Any, part: int, parts: int) -> None:
    job = jobs[0]
    (first_tile, end_tile), (first_panel, end_panel) = _shares(job, part, parts)
    inputs, products, panels = _workspace(job, part)
    input_stride, product_stride, weight_stride = point_strides(job.block, job.channels)
    for first in range(first_tile, end_tile, job.block):
        count = min(job.block, end_tile - first)
        _transform_inputs(job, first, count, inputs)
        for panel in range(first_panel, end_panel):
            weights = advance(panels, panel % job.kept_panels * POINTS * weight_stride)
            if first == first_tile:
                _transform_weights(job, panel, weights)
            for point in range(POINTS):
                left = advance(inputs, point * input_stride)
                right = advance(weights, point * weight_stride)
                result = advance(products, point * product_stride)
                _multiply(left, job.channels + LANES, 1, right, result, count, job.channels, False)
            _store_outputs(job, first, count, panel, products)


@kernel(Convolving)
def weight_gradient(jobs: Any, part: int, parts: int) -> None:
    job = jobs[0]
    (first_tile, end_tile), (first_panel, end_panel) = _shares(job, part, parts)
    inputs, output_grads, panels = _workspace(job, part)
    input_stride, product_stride, weight_stride = point_strides(job.block, job.channels)
    target = advance(job.weight, part // job.panel_shares * job.filters * job.channels * 9)
    for first in range(first_tile, end_tile, job.block):
        count, adding = min(job.block, end_tile - first), first > first_tile
        _transform_inputs(job, first, count, inputs)
        for panel in range(first_panel, end_panel):
            grads = advance(panels, panel % job.kept_panels * POINTS * weight_stride)
            _transform_output_grads(job, first, count, panel, output_grads)
            for point in range(POINTS):
                left = advance(inputs, point * input_stride)
                right = advance(output_grads, point * product_stride)
                result = advance(grads, point * weight_stride)
                _multiply(left, 1, job.channels + LANES, right, result, job.channels, count, adding)
            if first + count == end_tile:
                _store_weight_grads(job, panel, grads, target)
