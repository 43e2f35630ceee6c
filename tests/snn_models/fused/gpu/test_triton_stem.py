"""The stem's convolution as a GPU runs it. It needs torch alone."""

import pytest
import torch
from torch.nn import functional

from snn_models.fused.gpu.stem import convolve_events


@pytest.mark.parametrize("size", [(1, 1), (2, 5), (9, 8), (16, 16)])
def test_the_stem_beside_triton_equals_torchs_convolution(size):
    weight = torch.randn(5, 2, 7, 7, dtype=torch.float64, requires_grad=True)
    frames = torch.randn(3, 2, 2, *size, dtype=torch.float64).transpose(0, 1).requires_grad_()
    found = convolve_events(weight, frames)
    expected = functional.conv2d(frames.flatten(0, 1), weight, None, 2, 3).unflatten(0, (2, 3))
    grad = torch.randn_like(expected)
    torch.testing.assert_close(found, expected)
    torch.testing.assert_close(
        *(torch.autograd.grad(output, (weight, frames), grad) for output in (found, expected))
    )


@pytest.mark.parametrize("dtype", [torch.bool, torch.uint8, torch.float64])
def test_the_stem_beside_triton_takes_any_frames_and_gives_channels_last(dtype):
    weight, frames = torch.randn(8, 2, 7, 7), torch.rand(1, 2, 2, 12, 12) < 0.3
    with torch.autocast("cpu", torch.bfloat16):
        found = convolve_events(weight, frames.to(dtype))
        expected = functional.conv2d(frames[0].float(), weight, None, 2, 3)
    torch.testing.assert_close(found[0], expected)
    assert found.movedim(2, -1).is_contiguous()
    assert convolve_events(weight[..., :3], frames) is None
