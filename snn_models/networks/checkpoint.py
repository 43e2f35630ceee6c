"""The checkpoint format: one `torch.save` file of tensors and plain values."""

import os
from pathlib import Path
from typing import Any

from .factory import create_model
from .resnet import ResNet
from .weight_files import load_weights, read_weight_file

FILE_NAME = "checkpoint.pt"
FORMAT = "snn-models checkpoint"
VERSION = 1
_PARTS = ("model", "weights", "data", "settings", "optimizer", "scaler", "progress")


class NotACheckpointError(ValueError):
    """A readable weight file that training did not write."""


def checkpoint_file(path: str | os.PathLike[str]) -> Path:
    path = Path(path).expanduser()
    return path / FILE_NAME if path.is_dir() else path


def read_checkpoint(path: Path) -> dict[str, Any]:
    content = read_weight_file(path)
    if not isinstance(content, dict) or content.get("format") != FORMAT:
        raise NotACheckpointError(
            f"{path}: not a checkpoint of a training run; for one of the authors' files, "
            "use load_authors_checkpoint"
        )
    if content.get("version") != VERSION:
        raise ValueError(
            f"{path}: checkpoint version {content.get('version')} needs a newer tonic-esimagenet"
        )
    if missing := [part for part in _PARTS if not isinstance(content.get(part), dict)]:
        raise ValueError(f"{path}: the checkpoint lacks its {missing[0]!r}")
    return content


def restore_model(content: dict[str, Any], path: Path) -> ResNet:
    model = create_model(**content["model"])
    load_weights(model, content["weights"], path)
    return model.eval()


def load_checkpoint(path: str | os.PathLike[str]) -> ResNet:
    """The network of a run's folder or checkpoint file, on the CPU and in eval mode."""
    file = checkpoint_file(path)
    return restore_model(read_checkpoint(file), file)
