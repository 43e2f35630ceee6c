"""Two real gloo processes on loopback."""

import json
import os
import subprocess
import sys

import pytest
import torch
import two_ranks
from data_fixtures import write_pictures

from snn_models import evaluate
from snn_models.training.process.hardware import Hardware


def torchrun(*arguments):
    command = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    command += ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    loopback = {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}
    done = subprocess.run(
        [*command, *map(str, arguments)],
        env=os.environ | loopback,
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_two_ranks_of_batch_b_equal_one_of_2b_and_stop_together(tmp_path):
    write_pictures(
        tmp_path / "data",
        [f"{split}/{n % 2}/{n}.png" for split in ("train", "val") for n in range(4)],
    )
    write_pictures(tmp_path / "flat", [f"{n}.png" for n in range(10)])
    torchrun(two_ranks.__file__, tmp_path)
    ranks = [torch.load(tmp_path / f"{rank}.pt", weights_only=True) for rank in (0, 1)]
    torch.testing.assert_close(*ranks, rtol=0, atol=0)
    for case, (gradients, statistics) in ranks[0].items():
        expected_gradients, expected_statistics = two_ranks.one_update(
            case, Hardware(torch.device("cpu"))
        )
        tolerance = 1e-6 if case == "plain" else 1e-2
        for key, expected in expected_gradients.items():
            assert (gradients[key] - expected).norm() <= tolerance * (expected.norm() + 1e-2), (
                case,
                key,
            )
        torch.testing.assert_close(statistics, expected_statistics, rtol=1e-4, atol=1e-5)


def test_the_commands_count_every_sample_once(tmp_path):
    names = [
        f"{split}/c{n % 3}/{n}.png"
        for split, count in (("train", 9), ("val", 7))
        for n in range(count)
    ]
    data, run = write_pictures(tmp_path / "data", names), tmp_path / "run"
    training = ["--model=lif_resnet18", "--size=16", "--epochs=1", "--batch-size=2", "--device=cpu"]
    torchrun("-m", "snn_models", "train", data, "--out", run, *training)
    (line,) = map(json.loads, (run / "metrics.jsonl").read_text().splitlines())
    assert (line["train"]["samples"], line["val"]["samples"]) == (8, 7)
    together = json.loads(
        torchrun(
            "-m", "snn_models", "evaluate", run, data, "--json", "--batch-size=3", "--device=cpu"
        )
    )
    alone = evaluate(run, data, batch_size=3, device="cpu", progress=False)
    assert (together["samples"], together["top1"]) == (7, alone["top1"])
    assert together["loss"] == pytest.approx(alone["loss"])
