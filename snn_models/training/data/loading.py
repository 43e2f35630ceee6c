"""From a dataset of (frames, label, *extras) to batches on the device.

Frames are nearly all zeros and ones, so those travel as bits: an eighth of the bytes, through the
workers' shared memory and on to a GPU.
"""

import math
from collections.abc import Callable, Generator, Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset, default_collate


class Batch(NamedTuple):
    frames: Tensor
    labels: Tensor
    lengths: Tensor | None  # each sample's own time steps, if any was padded; stays on the CPU
    extras: list[Tensor]


class Loader:
    """`batches` gives each batch's indices. `seed` starts the workers' random numbers."""

    def __init__(
        self, dataset: Any, batches: Iterable[Any], device: torch.device, workers: int,
        seed: int = 0, worker_init_fn: Callable[[int], None] | None = None,
    ) -> None:  # fmt: skip
        self.device = device
        self._loader = DataLoader(
            _Packing(dataset, as_bits=workers > 0 or device.type != "cpu"),
            batch_sampler=batches,
            num_workers=workers,
            worker_init_fn=worker_init_fn,
            collate_fn=_collate,
            pin_memory=device.type == "cuda",
            generator=torch.Generator().manual_seed(seed),
        )

    def __len__(self) -> int:
        return len(self._loader)

    def __iter__(self) -> Generator[Batch, None, None]:
        """Closing this stops the workers."""
        for frames, lengths, (labels, *extras) in self._loader:
            yield Batch(
                frames._replace(values=self._moved(frames.values)).unpacked(),
                self._moved(labels),
                lengths,
                [self._moved(extra) for extra in extras],
            )

    def _moved(self, values: Tensor) -> Tensor:
        return values.to(self.device, non_blocking=True)


class _Frames(NamedTuple):
    """Frames as they are, or with each `plane`, their last three axes, as a row of bits."""

    values: Tensor
    plane: tuple[int, ...] | None = None

    def unpacked(self) -> Tensor:
        if self.plane is None:
            return self.values
        unpack = _unpack_by_numpy if self.values.is_cpu else _unpack_by_torch
        return unpack(self.values, math.prod(self.plane)).unflatten(-1, self.plane)


def _unpack_by_numpy(bits: Tensor, count: int) -> Tensor:
    return torch.from_numpy(np.unpackbits(bits.numpy(), -1, count, "little"))


def _unpack_by_torch(bits: Tensor, count: int) -> Tensor:
    shifts = torch.arange(8, dtype=torch.uint8, device=bits.device)
    return (bits[..., None] >> shifts).bitwise_and_(1).flatten(-2)[..., :count].contiguous()


@dataclass(frozen=True)
class _Packing(Dataset):
    """Packs each sample while it is still in the cache, and its memory can serve the next."""

    dataset: Any
    as_bits: bool

    def __getitem__(self, index: int) -> tuple[_Frames, list[Any]]:
        frames, *rest = self.dataset[index]
        byte = torch.uint8 if isinstance(frames, Tensor) else np.uint8
        if self.as_bits and frames.dtype == byte and frames.ndim == 4:
            marks = np.asarray(frames)
            if marks.size and marks.max() <= 1:
                bits = np.packbits(marks.reshape(len(marks), -1), -1, "little")
                return _Frames(torch.from_numpy(bits), marks.shape[1:]), rest
        if not isinstance(frames, Tensor):
            frames = torch.from_numpy(np.require(frames, requirements=["C", "W"]))
        return _Frames(frames), rest


def _collate(samples: list[tuple[_Frames, list[Any]]]) -> tuple[_Frames, Tensor | None, list[Any]]:
    frames = [sample[0] for sample in samples]
    if len({one.plane for one in frames}) > 1:  # some hold counts
        frames = [_Frames(one.unpacked()) for one in frames]
    values, lengths = [one.values for one in frames], None
    shapes = sorted({tuple(value.shape) for value in values})
    if len(shapes) > 1:
        if len({shape[1:] for shape in shapes}) > 1:
            raise ValueError(f"a batch's frames may differ in time steps alone, but are {shapes}")
        lengths = torch.tensor([len(value) for value in values])
        values = [_padded(value, shapes[-1][0]) for value in values]
    rest = default_collate([sample[1] for sample in samples])
    return _Frames(default_collate(values), frames[0].plane), lengths, rest


def _padded(frames: Tensor, steps: int) -> Tensor:
    return torch.cat([frames, frames.new_zeros(steps - len(frames), *frames.shape[1:])])
