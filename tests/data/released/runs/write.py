"""Wrote this folder, with commit dbadb40 on the path: python write.py

All but four channels of each layer start at zero. No gradient reaches them, so the checkpoints,
which are otherwise as `train` wrote them, compress from over 100 MB to some kilobytes.
"""

import bz2
import json
import tempfile
from pathlib import Path
from unittest.mock import patch

import numpy as np
import torch
from PIL import Image

from snn_models import create_model, load_checkpoint, train
from snn_models.training import run_folder, start

HERE, ALIVE = Path(__file__).parent, 4
OPTIONS = {"odg": {"size": 16}, "epochs": 2, "batch_size": 4, "progress": False}
RUNS = {
    "liaf_resnet18": {},
    "lif_resnet18": {"neuron": {"threshold": 0.25}},
    "resnet18_2d": {"reconstruction": "least-squares"},
    "resnet18_3d": {},
}


def narrow_model(*arguments, **options):
    model = create_model(*arguments, **options)
    for name, values in model.state_dict().items():
        if name.endswith(("weight", "bias")):
            values[ALIVE:] = 0
            if values.ndim > 1:
                values[:, ALIVE:] = 0
    return model


for number in range(16):
    file = (
        HERE / "pictures" / ("train" if number < 12 else "val") / "ab"[number % 2] / f"{number}.png"
    )
    file.parent.mkdir(parents=True, exist_ok=True)
    blocks = np.random.default_rng(number).integers(0, 256, (4, 4), np.uint8)
    Image.fromarray(blocks.repeat(4, 0).repeat(4, 1)).save(file)

expected, write = {}, run_folder.write_checkpoint
for name, options in RUNS.items():
    saved = []

    def keep(folder, saved=saved, **parts):
        write(folder, **parts)
        saved.append((folder / "checkpoint.pt").read_bytes())

    with (
        tempfile.TemporaryDirectory() as out,
        patch.object(start, "create_model", narrow_model),
        patch.object(run_folder, "write_checkpoint", keep),
    ):
        last = train(HERE / "pictures", name, out, **OPTIONS, **options)
        checkpoint = saved[0 if name == "liaf_resnet18" else -1]  # that one is left unfinished
        Path(out, "checkpoint.pt").write_bytes(checkpoint)
        shape = (2, 1, 16, 16) if "2d" in name else (2, 8, 2, 16, 16)
        frames = (torch.arange(np.prod(shape)) ** 2 % 13 < 4).reshape(shape).byte()
        # Running statistics of six updates would leave LIF silent, so also with the batch's own.
        logits = [load_checkpoint(out).train(mode)(frames).tolist() for mode in (False, True)]
    expected[name] = {"train": last["train"], "val": last["val"], "logits": logits}
    (HERE / f"{name}.pt.bz2").write_bytes(bz2.compress(checkpoint))
(HERE / "expected.json").write_text(json.dumps(expected) + "\n")
