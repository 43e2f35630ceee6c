"""Real processes: killed, out of disk space, and two at once."""

import os
import resource
import signal
import sqlite3
import subprocess
import sys
import time
from pathlib import Path

import pytest
from data_fixtures import QUIETLY, picture, tree, write_pictures
from filelock import FileLock

from tonic_esimagenet import ODG, ESImageNet, convert
from tonic_esimagenet.commands import main
from tonic_esimagenet.storage import packed_writer, release

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="finds workers through /proc")
SCRATCH = ".es-imagenet-progress"
WRITERS = {"npz": release.ReleaseWriter, "packed": packed_writer.PackedWriter}
BOTH_LAYOUTS = pytest.mark.parametrize("layout", WRITERS)


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    names = [f"{'train' if n % 9 else 'val'}/class{n % 7}/{n}.png" for n in range(500)]
    return write_pictures(tmp_path_factory.mktemp("pictures"), names)


@pytest.fixture(scope="module")
def expected(source, tmp_path_factory):
    folders = {layout: tmp_path_factory.mktemp(layout) for layout in ("npz", "packed")}
    for layout, folder in folders.items():
        convert(source, folder, packed=layout == "packed", **QUIETLY)
    return {layout: tree(folder) for layout, folder in folders.items()}


def start(source, out, layout="npz", workers=2, **options):
    command = [sys.executable, "-m", "tonic_esimagenet", "convert", source, out]
    command += [f"--workers={workers}", *["--packed"] * (layout == "packed")]
    return subprocess.Popen(command, stderr=subprocess.PIPE, text=True, **options)


def wait_for_a_record(out, process):
    while not (out / SCRATCH / "train-1.json").exists():
        assert process.poll() is None
        time.sleep(0.001)


def descendants(pid):
    found = [int(child) for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]
    return found + [grandchild for child in found for grandchild in descendants(child)]


def assert_half_made(out):
    with pytest.raises(ValueError, match="only half made"):
        ESImageNet(out)
    assert not list(out.glob("*label.txt"))


@BOTH_LAYOUTS
def test_a_killed_run_goes_on_where_it_stopped(source, expected, tmp_path, monkeypatch, layout):
    with start(source, tmp_path, layout) as process:
        wait_for_a_record(tmp_path, process)
        process.kill()
        process.communicate(timeout=20)  # the pipe closes only once the workers have gone too
    assert_half_made(tmp_path)
    with pytest.raises(FileExistsError, match="threshold"):
        convert(source, tmp_path, ODG(threshold=0.2), packed=layout == "packed", **QUIETLY)
    redone, write = [], WRITERS[layout].write

    def noting_write(self, split, chunk, samples):
        redone.append((split, chunk))
        return write(self, split, chunk, samples)

    monkeypatch.setattr(WRITERS[layout], "write", noting_write)
    convert(source, tmp_path, packed=layout == "packed", **QUIETLY)
    assert ("train", 1) not in redone
    assert ("val", 0) in redone
    assert tree(tmp_path) == expected[layout]


def test_sigterm_to_every_process_ends_it_cleanly(source, expected, tmp_path):
    with start(source, tmp_path, start_new_session=True) as process:
        wait_for_a_record(tmp_path, process)
        os.killpg(process.pid, signal.SIGTERM)
        message = process.communicate(timeout=20)[1]
    assert (process.returncode, message.splitlines()[-1]) == (143, "es-imagenet: terminated")
    assert "Traceback" not in message
    convert(source, tmp_path, **QUIETLY)
    assert tree(tmp_path) == expected["npz"]


def test_a_full_temporary_folder_is_named(source, tmp_path, monkeypatch, capsys):
    def small(path, connect=sqlite3.connect):
        database = connect(path)
        database.execute("PRAGMA max_page_count = 4")
        return database

    monkeypatch.setattr(sqlite3, "connect", small)
    assert main(["convert", str(source), str(tmp_path)]) == 1
    [line] = capsys.readouterr().err.splitlines()
    assert all(words in line for words in ("TMPDIR", "is full", "make room"))


def test_a_dead_worker_fails_the_run(source, expected, tmp_path):
    with start(source, tmp_path) as process:
        wait_for_a_record(tmp_path, process)
        os.kill(descendants(process.pid)[-1], signal.SIGKILL)
        assert "a worker process died" in process.communicate(timeout=20)[1]
    assert process.returncode == 1
    assert_half_made(tmp_path)
    # As after a power cut: a record that is empty, and one whose sample is.
    (tmp_path / SCRATCH / "train-1.json").write_bytes(b"")
    for path in (tmp_path / "train").rglob("*.npz"):
        path.write_bytes(b"")
    convert(source, tmp_path, **QUIETLY)
    assert tree(tmp_path) == expected["npz"]


@BOTH_LAYOUTS
def test_a_failed_write_is_finished_later(tmp_path, layout):
    source = write_pictures(tmp_path / "in", [f"a/{n:02}.png" for n in range(20)])
    picture(0).effect_spread(30).resize((300, 300)).effect_spread(30).save(source / "a/99.png")
    convert(source, tmp_path / "whole", packed=layout == "packed", **QUIETLY)

    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (30_000, 30_000))

    with start(source, tmp_path / "out", layout, preexec_fn=limit_file_size) as process:
        [message] = process.communicate()[1].splitlines()
    assert process.returncode == 1
    assert f"{tmp_path / 'out'}" in message
    assert_half_made(tmp_path / "out")
    convert(source, tmp_path / "out", packed=layout == "packed", **QUIETLY)
    assert tree(tmp_path / "out") == tree(tmp_path / "whole")


def test_a_run_that_stopped_between_shards_is_finished(source, tmp_path, monkeypatch):
    monkeypatch.setattr(packed_writer, "CHUNKS_PER_SHARD", 8)
    convert(source, tmp_path / "whole", packed=True, **QUIETLY)
    out, write_shard = tmp_path / "out", packed_writer.write_shard

    def full_at_the_third(path, samples):
        if path.name == "train-00002.arrow":
            raise OSError("the disk is full")
        write_shard(path, samples)

    with monkeypatch.context() as patch, pytest.raises(OSError, match="full"):
        patch.setattr(packed_writer, "write_shard", full_at_the_third)
        convert(source, out, packed=True, **QUIETLY)
    assert_half_made(out)
    convert(source, out, packed=True, **QUIETLY)
    assert tree(out) == tree(tmp_path / "whole")
    assert sum(len(events) > 0 for events, _ in ESImageNet(out)) == 444


def test_two_runs_at_once_do_not_mix(source, expected, tmp_path):
    with start(source, tmp_path) as one, start(source, tmp_path) as two:
        for process in (one, two):
            message = process.communicate()[1]
            assert process.returncode == 0 or "another process is writing" in message
    assert tree(tmp_path) == expected["npz"]


def test_a_folder_in_use_is_refused(source, tmp_path):
    (tmp_path / SCRATCH).mkdir()
    with FileLock(tmp_path / SCRATCH / "lock"), pytest.raises(OSError, match=r"another.*/lock"):
        convert(source, tmp_path, **QUIETLY)
    assert not (tmp_path / "train").exists()
