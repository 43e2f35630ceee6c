import re
import runpy
import sys
from pathlib import Path

import numpy as np
from data_fixtures import write_files
from training_fixtures import stored

EXAMPLE = Path(__file__).parents[3] / "examples" / "nmnist_transfer.py"


def recording(digit, events=80):
    """N-MNIST's five bytes an event: x, y, then the polarity's bit and 23 bits of time."""
    number = np.arange(events)
    columns = [number % 34, np.full(events, 3 * digit), number % 2 * 128, number, 0 * number]
    return np.stack(columns, 1).astype(np.uint8).tobytes()


def test_recordings_are_learnt_from_scratch_and_from_digits(tmp_path, monkeypatch, capsys):
    names = [f"{split}/{digit}/1.bin" for split in ("train", "val") for digit in range(10)]
    files = {name: recording(int(name.split("/")[1])) for name in [*names, "val/3/2.bin"]}
    options = [f"--out={tmp_path}/runs", "--recordings=10", "--seeds=1", "--epochs=1"]
    monkeypatch.setattr(sys, "argv", ["example", str(write_files(tmp_path, files)), *options])
    runpy.run_path(str(EXAMPLE), run_name="__main__")
    assert re.findall(r"10 recordings, from (\w+)", capsys.readouterr().out) == [
        "scratch",
        "digits",
    ]
    tuned = stored(tmp_path / "runs" / "10-from-digits-0")
    assert tuned["progress"]["history"][0]["val"]["samples"] == 11
    assert tuned["weights"]["1.num_batches_tracked"] == 1797 // 20 + 1
