"""The two files that hold a trained network: a run's checkpoint, and an exported `.safetensors`."""

import json
import os
from pathlib import Path
from typing import Any

import torch
from safetensors import safe_open
from torch import Tensor

from .weight_files import read_weight_file

FILE_NAME = "checkpoint.pt"
FORMAT, VERSION = "snn-models checkpoint", 3
EXPORT_FORMAT, EXPORT_VERSION = "snn-models network", 1
_NETWORK_PARTS: tuple[str, ...] = ("model", "weights", "data")
_RUN_PARTS: tuple[str, ...] = ("settings", "optimizer", "scaler", "progress")
_METADATA_KEY = "snn-models"


class NotACheckpointError(ValueError):
    """A readable weight file that neither training nor export wrote."""


def checkpoint_file(path: str | os.PathLike[str]) -> Path:
    path = Path(path).expanduser()
    return path / FILE_NAME if path.is_dir() else path


def read_checkpoint(path: Path) -> dict[str, Any]:
    """`model`, `weights` and `data` of either file, and from a checkpoint the state of its run."""
    content = read_weight_file(path)
    expected, newest, parts = FORMAT, VERSION, (*_NETWORK_PARTS, *_RUN_PARTS)
    if path.suffix.lower() == ".safetensors":
        content = _metadata(path) | {"weights": content}
        expected, newest, parts = EXPORT_FORMAT, EXPORT_VERSION, _NETWORK_PARTS
    if not isinstance(content, dict) or content.get("format") != expected:
        raise NotACheckpointError(
            f"{path}: not a checkpoint of a training run; for one of the authors' files, "
            "use load_authors_checkpoint"
        )
    if content.get("version") not in range(1, newest + 1):
        raise ValueError(
            f"{path}: checkpoint version {content.get('version')} needs a newer tonic-esimagenet"
        )
    if missing := [part for part in parts if not isinstance(content.get(part), dict)]:
        raise ValueError(f"{path}: the checkpoint lacks its {missing[0]!r}")
    return content


def safetensors_content(
    model: dict[str, Any], weights: dict[str, Tensor], data: dict[str, Any]
) -> tuple[dict[str, Tensor], dict[str, str]]:
    """The tensors and the metadata of an exported file."""
    header = {"format": EXPORT_FORMAT, "version": EXPORT_VERSION, "model": model, "data": data}
    tensors = {  # copies, as the format holds neither strides nor shared memory
        key: value.detach().to("cpu", copy=True, memory_format=torch.contiguous_format)
        for key, value in weights.items()
    }
    return tensors, {"format": "pt", _METADATA_KEY: json.dumps(header)}


def _metadata(path: Path) -> dict[str, Any]:
    with safe_open(path, "pt") as file:
        text = (file.metadata() or {}).get(_METADATA_KEY, "{}")
    try:
        return dict(json.loads(text))
    except (ValueError, TypeError):
        raise ValueError(f"{path}: its metadata is damaged") from None
