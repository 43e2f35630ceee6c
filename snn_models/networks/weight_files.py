"""Reading files of tensors without running anything that they hold."""

import pickle
import zipfile
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file
from torch import Tensor, nn


def read_weight_file(path: Path) -> Any:
    """The content of a `.safetensors` file, or of one written by `torch.save`."""
    path.open("rb").close()  # a missing file is the system's error, not damage
    try:
        if path.suffix.lower() == ".safetensors":
            return load_file(path)
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:  # torch writes checksums but does not read them
                if damaged := archive.testzip():
                    raise ValueError(f"{damaged} fails its checksum")
        return torch.load(path, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError as error:
        raise ValueError(f"{path}: not a file of tensors and plain values alone") from error
    except Exception as error:  # each container has its own
        cause = str(error).split(". ")[0] or type(error).__name__
        raise ValueError(f"{path}: cut off, damaged or not a weight file ({cause})") from error


def read_state_dict(path: Path) -> dict[str, Tensor]:
    """A file's weights, bare or under the usual key, without DistributedDataParallel's prefix."""
    content = read_weight_file(path)
    if isinstance(content, dict):
        content = content.get("state", content.get("state_dict", content))
    if not (isinstance(content, dict) and all(isinstance(v, Tensor) for v in content.values())):
        raise ValueError(f"{path}: holds no state_dict, bare or under 'state' or 'state_dict'")
    return {str(key).removeprefix("module."): value for key, value in content.items()}


def load_weights(model: nn.Module, weights: dict[str, Tensor], path: Path) -> None:
    """A strict `load_state_dict`, whose error is short and names the file."""
    own = model.state_dict()
    problems = [f"{key} is missing" for key in own if key not in weights]
    for key, value in weights.items():
        if key not in own:
            problems.append(f"{key} is unexpected")
        elif value.shape != own[key].shape:
            problems.append(f"{key} is {tuple(value.shape)}, not {tuple(own[key].shape)}")
    if problems:
        more = f", and {len(problems) - 1} more differences" if len(problems) > 1 else ""
        raise ValueError(f"{path}: the weights do not fit the network: {problems[0]}{more}")
    model.load_state_dict(weights)
