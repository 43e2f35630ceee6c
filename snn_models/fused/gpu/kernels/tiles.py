"""Which tile a program has. Whatever can pass 2³¹ is int64."""

import triton
import triton.language as tl


@triton.jit
def place(channels, WIDTH: tl.constexpr):
    """This program's part of the pixels, the number of parts, and its channels (1, WIDTH).

    The grid has one axis, since CUDA's others end at 65,535.
    """
    blocks = (channels + WIDTH - 1) // WIDTH
    channel = tl.program_id(0) % blocks * WIDTH + tl.arange(0, WIDTH)[None, :]
    return (tl.program_id(0) // blocks).to(tl.int64), tl.num_programs(0) // blocks, channel


@triton.jit
def locate(pixel, height, width):
    """The sample, y and x of pixels that are numbered through the batch."""
    row = pixel // width
    sample = row // height
    return sample, row - sample * height, pixel - row * width


@triton.jit
def column_sums(matrix, rows, stride, column, columns, ROWS: tl.constexpr):
    """float64 (1, WIDTH), always added in the same order."""
    row = tl.arange(0, ROWS)[:, None].to(tl.int64)
    total = tl.zeros((ROWS, column.shape[1]), tl.float64)
    for first in range(0, rows, ROWS):
        mask = (first + row < rows) & (column < columns)
        total += tl.load(matrix + (first + row) * stride + column, mask, 0).to(tl.float64)
    return tl.sum(total, 0)[None, :]
