import errno
import io
import os
import signal
import sys

import numpy as np
import pytest
import torch
from data_fixtures import write_pictures

from tonic_esimagenet import atomic_write, locked, worker_count
from tonic_esimagenet._support.jit import kernel
from tonic_esimagenet.commands import Parser, main


def status_of(action):
    parser = Parser(prog="tool")
    parser.set_defaults(run=lambda _: action(), batch_size=8, size=None)
    return parser.run([])


def fail(error, cause=None):
    raise error from cause


@pytest.mark.parametrize(
    "action",
    [
        lambda: np.empty(2**60, np.uint8),
        lambda: torch.empty(2**60, dtype=torch.uint8),
        lambda: fail(torch.OutOfMemoryError("CUDA out of memory. Tried to allocate\n2 GiB")),
        lambda: fail(MemoryError()),
    ],
)
def test_running_out_of_memory_gets_one_line_with_the_remedy(capsys, action):
    assert status_of(action) == 1
    [line] = capsys.readouterr().err.splitlines()
    assert line.startswith("tool: out of memory: lower --batch-size or --size")


def test_a_remedy_of_our_own_is_kept(capsys):
    assert status_of(lambda: fail(MemoryError("try a batch of 4"), RuntimeError())) == 1
    assert capsys.readouterr().err == "tool: try a batch of 4\n"


def test_a_bug_keeps_its_traceback():
    with pytest.raises(RuntimeError, match="shapes"):
        status_of(lambda: fail(RuntimeError("shapes differ")))


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")
def test_a_full_disk_gets_the_file_and_the_remedy(tmp_path, capsys):
    (tmp_path / "net.pt.partial").symlink_to("/dev/full")

    def save():
        with atomic_write(tmp_path / "net.pt") as file:
            torch.save(torch.zeros(100_000), file)

    assert status_of(save) == 1
    [line] = capsys.readouterr().err.splitlines()
    assert line.startswith(f"tool: {tmp_path}/net.pt: {os.strerror(errno.ENOSPC)}: make room")


def test_a_kernel_runs_though_its_cache_is_full(tmp_path, monkeypatch):
    def double(number):
        return 2 * number

    monkeypatch.setattr("numba.config.CACHE_DIR", str(tmp_path))
    with monkeypatch.context() as patch:
        full = OSError(errno.EDQUOT, "Disk quota exceeded")
        patch.setattr("numba.core.caching.IndexDataCacheFile.save", lambda *_: fail(full))
        assert kernel(double)(2) == 4
    first, second = kernel(double), kernel(double)
    assert (first(2), second(2), len(second.stats.cache_hits)) == (4, 4, 1)


def test_sigterm_lets_the_work_clean_up(tmp_path, capsys):
    before = signal.getsignal(signal.SIGTERM)

    def work():
        try:
            with locked(tmp_path / "lock"):
                signal.raise_signal(signal.SIGTERM)
        except KeyboardInterrupt:
            signal.raise_signal(signal.SIGTERM)  # a second one does not cut the saving short
            print("saved")
            raise

    assert status_of(work) == 143
    assert capsys.readouterr() == ("saved\n", "tool: terminated\n")
    assert signal.getsignal(signal.SIGTERM) == before
    with locked(tmp_path / "lock"):
        pass


def test_a_refused_lock_names_its_file(tmp_path, monkeypatch, capsys):
    path = tmp_path / "lock"
    with locked(path):
        assert status_of(locked(path).__enter__) == 1
    monkeypatch.setattr("fcntl.flock", lambda *_: fail(OSError(errno.ENOLCK, "No locks available")))
    assert status_of(locked(path).__enter__) == 1
    held, lacking = capsys.readouterr().err.splitlines()
    assert f"holds {path}" in held
    assert lacking == f"tool: {path}: cannot be locked (No locks available)"


@pytest.mark.parametrize("encoding", ["cp1252", "ascii"])
def test_output_survives_a_legacy_encoding(tmp_path, monkeypatch, encoding):
    source, out = write_pictures(tmp_path / "in", ["a/0.png"]), io.BytesIO()
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(out, encoding, write_through=True))
    assert main(["stats", str(source), "--workers=1"]) == 0
    assert main(["convert", str(source), str(tmp_path / "猫"), "--workers=1"]) == 0
    printed = out.getvalue().decode(encoding)
    assert "@" in printed
    assert printed.count("\\") == printed.count(r"\u732b") == 1


def test_windows_gets_no_more_workers_than_it_allows(monkeypatch):
    monkeypatch.setattr(sys, "platform", "win32")
    monkeypatch.setattr(os, "cpu_count", lambda: 128)
    assert [worker_count(n) for n in (None, 100, 8)] == [61, 61, 8]
