"""Networks in the formats of other tools. This file is imported at once, so it stays light."""

import os
from collections.abc import Sequence
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from torch import nn

# Each format has a module here and, if it needs more libraries, an extra of the same name.
_LIBRARIES = {"safetensors": (), "onnx": ("onnx", "onnxscript"), "nir": ("nir",)}


def export(
    run: "str | os.PathLike[str] | nn.Module",
    path: str | os.PathLike[str],
    size: int | Sequence[int] | None = None,
    *,
    neuron: str | None = None,
) -> Path:
    """Write a network as `.safetensors`, `.onnx` or `.nir`, and give the file's path.

    Args:
        run: a run's folder, an exported or an authors' file, or a network, which stays as it is.
        size: a frame's (width, height), for ONNX and NIR, where there is no run to tell it.
        neuron: "lif" or "liaf", for an authors' file under another name.
    """
    path = Path(path).expanduser()
    kind = path.suffix.lower().removeprefix(".")
    if kind not in _LIBRARIES:
        found = repr(path.suffix) if kind else "a name without a suffix"
        raise ValueError(f"{path}: export writes .safetensors, .onnx or .nir, not {found}")
    if not all(map(find_spec, _LIBRARIES[kind])):
        raise ModuleNotFoundError(f'.{kind} files need: pip install "tonic-esimagenet[{kind}]"')

    from tonic_esimagenet import atomic_write

    from ..training.results.trial import open_network

    model, known = open_network(getattr(run, "_orig_mod", run), neuron)  # of `torch.compile`
    with atomic_write(path) as file:
        file.write(import_module(f".{kind}_file", __name__).encode(model, known, size))
    return path
