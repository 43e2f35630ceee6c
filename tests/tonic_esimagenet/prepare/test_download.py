import hashlib
import json
import os
import random
import shutil
import socket
import ssl
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from email.utils import formatdate
from types import SimpleNamespace

import numpy as np
import pytest
import reference
from data_fixtures import SHARED, flip_bit, tree, write_files, write_release
from loopback import serve
from rar_writer import rar_volumes

from tonic_esimagenet import DamagedFileError, ESImageNet, download
from tonic_esimagenet.commands import main
from tonic_esimagenet.prepare import archive, transfer
from tonic_esimagenet.prepare.archive import RELEASE
from tonic_esimagenet.prepare.extractors import EXTRACTORS

FOLDER = "ES-imagenet-0.18"
FIRST = f"{FOLDER}.part01.rar"
ROOM = 200_000
# 7zz takes the same arguments as 7z, and Debian's has no RAR decoder.
INSTALLED = [name for name in EXTRACTORS if shutil.which(name) and name != "7zz"]

pytestmark = pytest.mark.skipif(not INSTALLED, reason="needs bsdtar, unar, unrar or 7z")


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    folder = tmp_path_factory.mktemp("release")
    write_files(folder, {"readme.bin": random.Random(0).randbytes(2 * ROOM)})
    write_release(folder)
    return folder


@pytest.fixture(autouse=True)
def server(release, monkeypatch):
    """Stands in for the authors' server in every test, so that none can reach it."""
    with serve() as server:

        def publish(extra=None, version=5, room=ROOM, without=None):
            names = [name for name in sorted(tree(release)) if name != without]
            files = {f"{FOLDER}/{name}": (release / name).read_bytes() for name in names}
            volumes = enumerate(rar_volumes(files | (extra or {}), room, version), 1)
            server.files = {f"{FOLDER}.part{number:02}.rar": data for number, data in volumes}
            sums = {name: hashlib.md5(data).hexdigest() for name, data in server.files.items()}
            stand_in = archive.Archive(server.url + "/{name}", sums, 10**6, 10**6)
            monkeypatch.setattr(archive, "RELEASE", stand_in)

        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(transfer, "RETRY_PAUSES", (0, 0, 0))
        server.publish = publish
        publish()
        yield server


def starts(server):
    return [start for name, start in server.requests if name == FIRST]


@pytest.mark.parametrize("extractor", INSTALLED)
@pytest.mark.parametrize("version", [4, 5])
@pytest.mark.parametrize("room", [ROOM, 70_001], ids=["file ends with a volume", "files split"])
def test_each_extractor_unpacks_all_volumes(tmp_path, server, release, extractor, version, room):
    server.publish(version=version, room=room)
    assert len(server.files) >= 3
    try:
        assert tree(download(tmp_path / "a é", extractor=extractor)) == tree(release)
    except ChildProcessError:  # bsdtar 3.6 stops early here, which must not go unnoticed
        assert (extractor, version, room) == ("bsdtar", 4, ROOM)


def test_dataset_downloads_only_when_asked_and_only_once(tmp_path, server, release):
    with pytest.raises(FileNotFoundError, match="es-imagenet download"):
        ESImageNet(tmp_path)
    assert not server.requests
    frames, label = ESImageNet(save_to=tmp_path, download=True, output="frames")[3]
    expected = write_release(tmp_path / "again")["train"][3]
    assert label == 999
    assert np.array_equal(frames, reference.frames(*expected))
    assert len(ESImageNet(tmp_path, train=False, download=True)) == 2
    assert len(server.requests) == len(server.files)


def test_dropped_connections_resume(tmp_path, server, release, monkeypatch):
    monkeypatch.setattr(transfer, "RETRY_PAUSES", (0,))  # gaining bytes is not failing
    server.lasting_fault = "drop"
    assert tree(download(tmp_path)) == tree(release)
    assert starts(server) == [0, 1 << 16, 2 << 16, 3 << 16]


@pytest.mark.parametrize(
    "fault", ["ignore range", "ignore range, drop", "html", "busy", "stall", "hang up"]
)
def test_a_passing_fault_costs_no_bytes(tmp_path, server, release, monkeypatch, fault):
    monkeypatch.setattr(transfer, "TIMEOUT_SECONDS", 0.3 if fault == "stall" else 60)
    server.faults = ["drop", "drop", fault]
    assert tree(download(tmp_path)) == tree(release)
    assert set(starts(server)[2:]) == {2 << 16}


def test_a_lasting_error_page_is_named_and_the_next_run_resumes(tmp_path, server, release):
    server.faults, server.lasting_fault = ["drop"], "html"
    with pytest.raises(ConnectionError, match=r"part01\.rar.*text/html, not a RAR.*by hand"):
        download(tmp_path)
    server.lasting_fault, server.requests = "", []
    assert tree(download(tmp_path)) == tree(release)
    assert starts(server) == [1 << 16]


@pytest.fixture
def pauses(monkeypatch):
    pauses = []
    monkeypatch.setattr(transfer, "time", SimpleNamespace(sleep=pauses.append, time=time.time))
    return pauses


def test_retry_after_is_honoured(tmp_path, server, pauses):
    asked = ["7", formatdate(time.time() + 600, usegmt=True), "soon"]
    server.faults = [f"retry after {value}" for value in asked]
    download(tmp_path / "a")
    assert pauses == [7, pytest.approx(600, abs=60), 0]
    server.faults = ["retry after 86400"]
    with pytest.raises(ConnectionError, match="again in 1,440 minutes"):
        download(tmp_path / "b")


@pytest.mark.parametrize("form", ["{}", "htp://{}", "http://{}x", "http://{}"])
def test_a_bad_address_fails_at_once(tmp_path, pauses, form):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        with pytest.raises(ConnectionError, match=FIRST):
            download(tmp_path, mirror=form.format(f"127.0.0.1:{deaf.getsockname()[1]}"))
    assert not pauses


def test_an_address_that_gives_only_a_page_fails_at_once(tmp_path, server, pauses):
    server.lasting_fault = "html"
    with pytest.raises(ConnectionError, match="text/html, not a RAR"):
        download(tmp_path, mirror=server.url)
    assert not pauses


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl to make a certificate")
def test_a_bad_certificate_fails_at_once(tmp_path, pauses):
    command = "openssl req -x509 -newkey ed25519 -nodes -subj /CN=test -keyout key -out cert"
    subprocess.run(command.split(), cwd=tmp_path, check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tmp_path / "cert", tmp_path / "key")
    with serve(tls) as secure, pytest.raises(ConnectionError, match="certificate verify failed"):
        download(tmp_path / "root", mirror=secure.url)
    assert not pauses


def test_a_server_that_goes_away_is_waited_for(tmp_path, server, pauses):
    fetcher = transfer.Fetcher(progress=False)
    with serve() as passing:
        passing.files = server.files
        fetcher.fetch(f"{passing.url}/{FIRST}", tmp_path / "a", archive.RELEASE.md5_sums[FIRST])
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        with pytest.raises(ConnectionError):
            fetcher.fetch(f"http://127.0.0.1:{deaf.getsockname()[1]}/b", tmp_path / "b", "")
    assert len(pauses) == 3


def test_a_first_request_that_is_cut_off_is_retried(tmp_path, server, release):
    server.faults = ["hang up"]
    assert tree(download(tmp_path)) == tree(release)


def install_unrar(folder, monkeypatch, script):
    write_files(folder, {"unrar": f"#!/bin/sh\n{script}\n"}).joinpath("unrar").chmod(0o755)
    monkeypatch.setenv("PATH", f"{folder}{os.pathsep}{os.environ['PATH']}")


@pytest.mark.parametrize("ending", ["echo unknown method; exit 3", "exit 0"])
def test_the_next_extractor_takes_over(tmp_path, server, release, monkeypatch, capsys, ending):
    half = f"mkdir {FOLDER}; touch {FOLDER}/half; {ending}"
    script = f'case "$*" in *trial.rar) printf RAR > a;; *) {half};; esac'
    install_unrar(tmp_path / "bin", monkeypatch, script)
    assert tree(download(tmp_path / "root")) == tree(release)
    assert "Unpacking with unrar" in capsys.readouterr().err
    assert len(server.requests) == len(server.files)


def test_an_unrar_in_name_only_is_found_out_before_any_request(tmp_path, server, monkeypatch):
    install_unrar(tmp_path / "bin", monkeypatch, "echo invalid option; exit 64")
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    with pytest.raises(ChildProcessError, match="unrar cannot read RAR: install"):
        download(tmp_path / "root")
    assert not server.requests


def test_the_small_validation_download_is_named_before_any_volume(tmp_path, server, capsys):
    server.files.clear()
    with pytest.raises(ConnectionError):
        download(tmp_path, splits=["val"], progress=False)
    assert f"(4 GB), stop this, get {archive.VALIDATION_URL}" in capsys.readouterr().err


def test_a_missing_volume_is_not_retried(tmp_path, server):
    del server.files[FIRST]
    with pytest.raises(ConnectionError, match="404"):
        download(tmp_path)
    assert len(server.requests) == 1


@pytest.mark.parametrize("is_whole", [True, False])
def test_what_an_earlier_run_left_is_checked(tmp_path, server, release, is_whole):
    left = server.files[FIRST] if is_whole else b"Rar!\x1a\x07 of something else"
    write_files(tmp_path, {f"download/{FIRST}.partial": left})
    assert tree(download(tmp_path)) == tree(release)
    assert starts(server) == ([len(left)] if is_whole else [len(left), 0])


def test_a_wrong_sum_shows_the_file_and_both_sums(tmp_path, server):
    right = hashlib.md5(server.files[FIRST]).hexdigest()
    server.files[FIRST] += b"!"
    wrong = hashlib.md5(server.files[FIRST]).hexdigest()
    with pytest.raises(DamagedFileError, match=f"{FIRST}.*{wrong}.*{right}"):
        download(tmp_path)
    assert not tree(tmp_path / "download")


@pytest.mark.parametrize("place", ["", "download"])
def test_volumes_placed_by_hand_are_used(tmp_path, server, release, place):
    write_files(tmp_path / place, {FIRST: server.files[FIRST]})
    assert tree(download(tmp_path)) == tree(release)
    assert not starts(server)
    assert (tmp_path / place / FIRST).exists()


def test_a_damaged_volume_placed_by_hand_is_reported_and_kept(tmp_path, server):
    flip_bit(write_files(tmp_path, server.files) / FIRST)
    with pytest.raises(DamagedFileError, match=f"{FIRST}: its MD5 sum is .* should be"):
        download(tmp_path)
    assert (tmp_path / FIRST).exists()


def test_space_and_extractor_are_checked_before_any_request(tmp_path, server, monkeypatch):
    monkeypatch.setattr(archive, "RELEASE", replace(archive.RELEASE, unpacked_bytes=10**18))
    with pytest.raises(OSError, match=r"needs .* GB more, and .* GB are free"):
        download(tmp_path)
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(FileNotFoundError, match=r"bsdtar, unar, unrar or 7z.*install"):
        download(tmp_path)
    assert not server.requests


@pytest.mark.parametrize("extractor", INSTALLED)
@pytest.mark.parametrize("way", ["dots", "absolute", "link"])
def test_no_member_lands_outside_root(tmp_path, server, extractor, way):
    outside = tmp_path / "outside"
    outside.mkdir()
    members = {
        "dots": {"../../outside/stray": b"x"},
        "absolute": {f"{outside}/stray": b"x"},
        "link": {f"{FOLDER}/link": str(outside), f"{FOLDER}/link/stray": b"x"},
    }
    server.publish(members[way])
    with suppress(ChildProcessError):  # an extractor may refuse the member, or keep it inside
        download(tmp_path / "root", extractor=extractor)
    assert not tree(outside)


def test_an_incomplete_unpacking_never_opens(tmp_path, server):
    server.publish(without="val/val_1.npz")
    with pytest.raises(ChildProcessError, match=r"left part of the release out.*val_1"):
        download(tmp_path)
    with pytest.raises(FileNotFoundError):
        ESImageNet(tmp_path)


def test_a_held_validation_split_is_kept_and_completed(tmp_path, server):
    write_release(tmp_path, train=(), val=(7,))
    assert len(ESImageNet(tmp_path, train=False, download=True)) == 1
    assert not server.requests
    assert len(ESImageNet(tmp_path, download=True)) == 4
    assert ESImageNet(tmp_path, train=False).targets.tolist() == [7]


def test_a_half_unpacked_folder_is_refused(tmp_path, server):
    write_files(tmp_path, {f"{FOLDER}/train/class0/class0_0.npz": b""})
    with pytest.raises(FileExistsError, match="half unpacked"):
        download(tmp_path)
    assert not server.requests


def test_two_callers_download_once(tmp_path, server, release):
    with ThreadPoolExecutor() as pool:
        folders = list(pool.map(download, [tmp_path] * 2))
    assert tree(folders[1]) == tree(release)
    assert len(server.requests) == len(server.files)


def test_command_uses_a_mirror(tmp_path, server, release, monkeypatch, capsys):
    monkeypatch.setattr(archive, "RELEASE", replace(archive.RELEASE, url=server.url + "/no/{name}"))
    assert main(["download", str(tmp_path)]) == 1
    assert main(["download", str(tmp_path), "--mirror", server.url + "/"]) == 0
    assert str(tmp_path / FOLDER) in capsys.readouterr().out
    assert tree(tmp_path / FOLDER) == tree(release)


@pytest.mark.skipif(not SHARED.exists(), reason="needs the list of the release's archives")
def test_addresses_and_sums_are_the_published_ones():
    ours = {n: {"url": RELEASE.url.format(name=n), "md5": m} for n, m in RELEASE.md5_sums.items()}
    assert ours == json.loads((SHARED / "archives.json").read_text())
