"""Layers that treat each time step of (B, T, ...) alone."""

from collections.abc import Callable
from typing import NamedTuple

from torch import Tensor
from torch.nn import functional


def each_step(layer: Callable[[Tensor], Tensor], steps: Tensor) -> Tensor:
    """Apply a layer for (N, ...) to (B, T, ...)."""
    # Joined and parted in channels-last order. Otherwise an input or gradient with N = 1 gets a
    # stride by which torch takes it for channels-first, and its CPU batch norm goes wrong.
    output = layer(steps.movedim(2, -1).flatten(0, 1).movedim(-1, 1))
    if output.ndim < 3:
        return output.unflatten(0, steps.shape[:2])
    return output.movedim(1, -1).unflatten(0, steps.shape[:2]).movedim(-1, 2)


def row_major(values: Tensor) -> Tensor:
    """`values` with contiguous strides, and whose gradient gets them too."""
    return values.flatten().view(values.shape)


class Pool(NamedTuple):
    """A square max-pool, or an average one without padding."""

    size: int
    stride: int
    padding: int = 0
    average: bool = False

    def side(self, length: int) -> int:
        """An output's height or width, for the input's."""
        return (length + 2 * self.padding - self.size) // self.stride + 1

    def __call__(self, steps: Tensor) -> Tensor:
        """Pool (B, T, C, H, W). The window shrinks to fit a smaller input."""
        window = [min(self.size, length + 2 * self.padding) for length in steps.shape[3:]]
        pool = functional.avg_pool2d if self.average else functional.max_pool2d
        return each_step(lambda images: pool(images, window, self.stride, self.padding), steps)
