"""The stem's convolution in a shape that suits tensor cores, which take channels in eights."""

from torch import Tensor
from torch.nn import functional

from ..switch import may_fuse
from ..tensors import compute_dtype


def convolve_events(weight: Tensor, frames: Tensor) -> Tensor | None:
    """The 7×7 stride-2 convolution of frames (B, T, 2, H, W), or None if it is not for these.

    With each 2×2 block of pixels as eight channels, it is a 4×4 convolution of stride 1: 128
    products an output, where padding the two channels to eight would take 392.
    """
    if not may_fuse(frames, weight) or weight.shape[1:] != (2, 7, 7) or frames.shape[2] != 2:
        return None
    dtype, (height, width) = compute_dtype(weight), frames.shape[3:]
    padded = functional.pad(frames, (4, 2 + width % 2, 4, 2 + height % 2))
    images = _blocks_as_channels(padded.flatten(0, 1)).to(dtype)
    taps = _blocks_as_channels(functional.pad(weight, (1, 0, 1, 0))).to(dtype)
    return functional.conv2d(images, taps).unflatten(0, frames.shape[:2])


def _blocks_as_channels(images: Tensor) -> Tensor:
    """Channels-last (N, 4C, H/2, W/2) from (N, C, H, W)."""
    blocks = images.unflatten(3, (-1, 2)).unflatten(2, (-1, 2))
    return blocks.permute(0, 2, 4, 1, 3, 5).flatten(3).contiguous().movedim(-1, 1)
