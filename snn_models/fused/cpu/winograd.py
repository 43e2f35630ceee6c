"""Planning the Winograd kernels' work. Images are contiguous (N, H, W, C) tensors."""

import math

import torch
from torch import Tensor

from .kernels import winograd as kernels
from .kernels.launch import Kernel, empty, thread_count
from .kernels.simd import CPU_FEATURES
from .kernels.winograd import PANEL, POINTS, Convolving, point_strides

_BLOCK_TILES = {64: 24, 128: 48, 256: 64}
_LARGEST_BLOCK = 128


def pays_off(images: int, height: int, width: int, weight: Tensor, dtype: torch.dtype) -> bool:
    """Whether it beats torch's direct 3×3 convolution of stride 1."""
    # The matrix product is laid out for x86's registers, and cannot rival a matrix unit.
    if not CPU_FEATURES.get("avx2") or (dtype == torch.bfloat16 and CPU_FEATURES.get("amx-bf16")):
        return False
    if weight.shape[0] % PANEL or weight.shape[1] % PANEL:
        return False
    tiles = _tile_count(images, height, width)
    # In products for each filter and channel. Transforming a filter costs about 24 tiles.
    is_native_half = dtype == torch.bfloat16 and CPU_FEATURES.get("avx512bf16")
    direct = 9 * images * height * width * (0.6 if is_native_half else 1)
    return POINTS * (tiles + 24) < direct


def convolve(images: Tensor, weight: Tensor, dtype: torch.dtype, *, transposed: bool) -> Tensor:
    """The convolution with a float32 weight, or its transpose, which gives the input's gradient."""
    filters, channels = weight.shape[:2]
    output = empty((*images.shape[:3], channels if transposed else filters), dtype)
    strides = (9, 9 * channels) if transposed else (9 * channels, 9)
    _run(kernels.convolve, images, output, weight.contiguous(), strides, transposed)
    return output


def weight_gradient(images: Tensor, output_grad: Tensor) -> Tensor:
    channels, filters = images.shape[3], output_grad.shape[3]
    tile_shares, _ = _thread_grid(_tile_count(*images.shape[:3]), filters)
    shares = empty((tile_shares, filters, channels, 3, 3))
    _run(kernels.weight_gradient, images, output_grad, shares, (9 * channels, 9), False)
    return shares[0] if tile_shares == 1 else shares.sum(0)


def _tile_count(images: int, height: int, width: int) -> int:
    return images * math.ceil(height / 4) * math.ceil(width / 4)


def _thread_grid(tiles: int, filters: int) -> tuple[int, int]:
    """Threads that share tiles each transform all filters, and the other way round."""
    threads = thread_count()
    panel_shares = math.gcd(threads, filters // PANEL) if tiles < 2 * filters * threads else 1
    return min(threads // panel_shares, tiles), panel_shares


def _run(
    kernel: Kernel, images: Tensor, output: Tensor, weight: Tensor, strides: tuple[int, int],
    flipped: bool,
) -> None:  # fmt: skip
    count, height, width, channels = images.shape
    filters, tiles = output.shape[3], _tile_count(count, height, width)
    tile_shares, panel_shares = _thread_grid(tiles, filters)
    own_tiles = math.ceil(tiles / tile_shares)
    blocks = math.ceil(own_tiles / _BLOCK_TILES.get(channels, _LARGEST_BLOCK))
    block = 4 * math.ceil(own_tiles / blocks / 4)
    kept_panels = filters // PANEL // panel_shares if own_tiles > block else 1
    input_stride, product_stride, weight_stride = point_strides(block, channels)
    length = POINTS * (input_stride + product_stride + kept_panels * weight_stride)
    parts = tile_shares * panel_shares
    job = Convolving(
        count, height, width, channels, filters, images, output, weight, *strides, flipped,
        panel_shares, block, kept_panels, empty((parts, length)), length,
    )  # fmt: skip
    kernel(job, parts)
