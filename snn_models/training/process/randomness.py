"""Random numbers that depend on a place in the run alone, so that a resumed run repeats them."""

import random
import zlib
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch


def seed_for(*place: int | str) -> int:
    return zlib.crc32(repr(place).encode())


def reseed(seed: int, device: torch.device | None = None) -> None:
    """Start the generators that datasets and layers draw from."""
    random.seed(seed)
    np.random.seed(seed % 2**32)
    torch.default_generator.manual_seed(seed)
    if device and device.type != "cpu":
        torch.get_device_module(device).manual_seed(seed)


@contextmanager
def seeded(seed: int, device: torch.device | None = None) -> Iterator[None]:
    """`reseed` for the length of a block, after which the caller's sequences go on."""
    python, numpy, cpu = random.getstate(), np.random.get_state(), torch.get_rng_state()
    module = torch.get_device_module(device) if device and device.type != "cpu" else None
    accelerator = module and module.get_rng_state(device)
    try:
        reseed(seed, device)
        yield
    finally:
        random.setstate(python)
        np.random.set_state(numpy)
        torch.set_rng_state(cpu)
        if module:
            module.set_rng_state(accelerator, device)
