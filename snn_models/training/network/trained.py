"""A trained network, which knows its classes and the input that it expects."""

import os
from pathlib import Path
from typing import Any

from torch import Tensor, nn

from tonic_esimagenet import ODG, class_names

from ...networks.checkpoint import checkpoint_file, read_checkpoint, safetensors_content
from ...networks.factory import create_model
from ...networks.names import MODELS
from ...networks.weight_files import load_weights
from ..process.randomness import seeded
from .signatures import is_plain, signature

_CARRIED = ("classes", "class_ids", "odg", "reconstruction", "input_shape")


def load_checkpoint(path: str | os.PathLike[str], model: nn.Module | None = None) -> Any:
    """The network of a run's folder, a checkpoint or an exported `.safetensors`, in eval mode.

    It carries `classes`, `class_ids`, `odg` (the settings, or None for recordings),
    `reconstruction` and one sample's `input_shape`.

    Args:
        model: a network of your own, built as it was for training, to load the weights into.
            Without it the network is built by its name, on the CPU.
    """
    file = checkpoint_file(path)
    return restore_model(read_checkpoint(file), file, model)


def restore_model(content: dict[str, Any], path: Path, model: nn.Module | None = None) -> Any:
    if model is None:
        config = content["model"]
        if "name" not in config:
            raise ValueError(
                f"{path} holds the weights of your own {config.get('own')}, and no code: build "
                "that network in Python and pass it to load_checkpoint as model="
            )
        if "pretrained" in config:
            raise ValueError(f"{path}: a network's description cannot name other files")
        with seeded(0):
            model = create_model(**config)
    load_weights(model, content["weights"], path)
    carry(model, trained_on(content["data"]))
    return model.eval()


def trained_on(data: dict[str, Any]) -> dict[str, Any]:
    """A file's `data`, with what version 1 left out."""
    data = dict.fromkeys(_CARRIED) | {"subset": False, "numbered": False} | data
    if data["class_ids"] and not data["classes"]:
        data["classes"] = class_names(data["class_ids"])
    if data["odg"] and not data["input_shape"]:
        odg = ODG(**data["odg"])
        width, height, _ = odg.sensor_size
        data["input_shape"] = (*((1,) if data["reconstruction"] else (odg.steps, 2)), height, width)
    return data | {"input_shape": data["input_shape"] and tuple(data["input_shape"])}


def carry(model: nn.Module, data: dict[str, Any]) -> None:
    """Give the network `trained_on`, and its entries as attributes where those names are free."""
    earlier = getattr(model, "trained_on", {})
    for name in _CARRIED:
        if not hasattr(model, name) or getattr(model, name) is earlier.get(name, ...):
            setattr(model, name, data[name])
    model.trained_on = data  # type: ignore[assignment]


def model_config(model: nn.Module) -> dict[str, Any]:
    """`create_model`'s arguments if they really build this network, or else its class's name."""
    config: Any = getattr(model, "config", None)
    if isinstance(config, dict) and is_plain(config) and config.get("name") in MODELS:
        with seeded(0):
            if signature(create_model(**config)) == signature(model):
                return config
    return {"own": type(model).__name__}


def exported_form(model: nn.Module) -> tuple[dict[str, Tensor], dict[str, str]]:
    """The tensors and the metadata of the `.safetensors` file that `load_checkpoint` opens."""
    data = getattr(model, "trained_on", {})
    return safetensors_content(model_config(model), model.state_dict(), data)
