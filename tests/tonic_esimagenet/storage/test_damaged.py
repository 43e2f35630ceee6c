"""Each reader on damaged input: the right result or a clear error, in bounded time and memory."""

import io
import resource
import struct
import sys
import time
import zipfile
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
import reference
import torch
from data_fixtures import QUIETLY, picture_bytes, tar_bytes, write_release
from hypothesis import given, settings
from hypothesis import strategies as st
from safetensors.torch import save_file

from snn_models.networks.weight_files import read_state_dict
from tonic_esimagenet import ODG, DamagedFileError, ESImageNet, pack
from tonic_esimagenet.odg.geometry import Window
from tonic_esimagenet.pictures.decoding import read_picture
from tonic_esimagenet.pictures.files import file_on_disk, tar_files
from tonic_esimagenet.pictures.labels import picture_classes
from tonic_esimagenet.storage import stars
from tonic_esimagenet.storage.codec import Codec

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="caps memory through /proc")
seeded = settings(derandomize=True, deadline=None, max_examples=150, database=None)

# Headers and directories lie at a file's two ends.
places = st.integers(-250, 250) | st.integers(0, 10**5)
patches = st.binary(min_size=1, max_size=4) | st.sampled_from([b"\xff\xff\xff\x7f", b"9" * 30])
damages = st.lists(
    st.tuples(st.sampled_from(["flip", "cut", "write", "insert"]), places, patches),
    min_size=1,
    max_size=3,
)


def damaged(content, damage):
    content = bytearray(content)
    for kind, place, patch in damage:
        at = place % max(len(content), 1)
        if kind == "cut":
            del content[at:]
        elif kind == "flip" and content:
            content[at] ^= 1 << patch[0] % 8
        else:
            content[at : at + len(patch) * (kind == "write")] = patch
    return bytes(content)


@contextmanager
def capped():
    used = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    before, start = resource.getrlimit(resource.RLIMIT_AS), time.process_time()
    resource.setrlimit(resource.RLIMIT_AS, (used + 2**30, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_AS, before)
    assert time.process_time() - start < 5


@contextmanager
def replaced(path, content):
    whole = path.read_bytes()
    path.write_bytes(content)
    try:
        yield
    finally:
        path.write_bytes(whole)


def read_all(folder):
    return [(f.tobytes(), label) for f, label in ESImageNet(folder, False, output="frames")]


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("whole")
    write_release(root / "release", train=())
    pack(root / "release", root / "packed", **QUIETLY)
    assert read_all(root / "release") == read_all(root / "packed")  # and the kernels are compiled
    return root


@pytest.mark.parametrize(
    "name",
    [
        "release/val/val_0.npz",
        "packed/es-imagenet.json",
        "packed/val-index.arrow",
        "packed/val-00000.arrow",
    ],
)
@seeded
@given(damage=damages)
def test_checksummed_files(root, name, damage):
    path, folder = root / name, root / name.partition("/")[0]
    expected = read_all(folder)
    with replaced(path, damaged(path.read_bytes(), damage)), capped():
        try:
            assert read_all(folder) == expected
        except ValueError as error:
            assert path.name in str(error)


@seeded
@given(damage=damages)
def test_label_lists(root, damage):
    path = root / "release/vallabel.txt"
    with replaced(path, damaged(path.read_bytes(), damage)), capped():
        try:
            assert all(0 <= label < 1000 for _, label in read_all(root / "release"))
        except (DamagedFileError, OSError) as error:
            assert str(root) in str(error)
        try:
            assert len(picture_classes(path, ["val_0.JPEG", "val_1.JPEG"], [])) == 2
        except ValueError as error:
            assert path.name in str(error)


@pytest.mark.filterwarnings("ignore:::PIL")
@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF", "GIF", "BMP", "WEBP"])
@settings(seeded, max_examples=50)
@given(damage=damages)
def test_pictures(kind, damage):
    content = io.BytesIO(damaged(picture_bytes(0, kind), damage))
    ODG(32).brightness(read_picture(io.BytesIO(picture_bytes(0))))
    with capped():
        try:
            assert ODG(32).brightness(read_picture(content, "photo")).dtype == np.uint8
        except DamagedFileError as error:
            assert str(error).startswith("photo: ")


@seeded
@given(damage=damages)
def test_tars(root, damage):
    inner = tar_bytes({"a.jpg": b"a" * 600, "é" * 80 + ".jpg": b"b"})[:4608]
    (root / "all.tar").write_bytes(damaged(tar_bytes({"1.tar": inner, "2.tar": inner}), damage))
    with capped():
        try:
            archives = tar_files(file_on_disk(root / "all.tar", "all.tar"))
            sizes = [len(file.read()) for archive in archives for file in tar_files(archive)]
        except DamagedFileError as error:
            assert str(error).startswith("all.tar")
        else:
            assert sizes == [600, 1] * 2


@seeded
@given(damage=damages, inside=st.booleans())
def test_packed_samples_whose_checksum_is_right(damage, inside):
    canvas, codec = Window(0, 0, 30, 70), Codec(tuple(reference.PATH))
    data = codec.encode((np.random.default_rng(0).random((8, 2, 30, 70)) < 0.05).astype(np.uint8))
    codec.decode(data, canvas, canvas)
    if inside:
        length = int.from_bytes(data[8:12], "little")
        plain = damaged(pa.decompress(data[12:], length, "zstd", asbytes=True), damage)
        data = data[:8] + struct.pack("<I", len(plain)) + pa.compress(plain, "zstd", asbytes=True)
    with capped(), suppress(ValueError):
        assert codec.decode(data if inside else damaged(data, damage), canvas, canvas).max() <= 1


@settings(seeded, max_examples=60)
@given(
    rows=st.integers(0, 4),
    columns=st.integers(0, 24),
    corner=st.tuples(*[st.integers(-45, 45)] * 2),
)
def test_the_decoder_stays_inside_its_arrays(rows, columns, corner):
    """Compiled code does not check its indices, so run its source with a copy that does."""

    def checked_copy(field, source, _bit, marks, target, length):
        if length > 0:
            assert 0 <= source <= len(field) - length
            assert 0 <= target <= len(marks) - length

    quads = -(-rows * columns // 8) * 8
    streams, frames = np.full(9 * quads, 255, np.uint8), np.zeros((2, 2, 5, 40), np.uint8)
    anchors = np.array([[0, 2, 1], [2, 0, 0]])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(stars, "copy_bit", checked_copy)
        patch.setattr(stars, "count_bits", lambda word: int(word).bit_count())
        patch.setattr(stars, "lowest_bit", lambda word: (int(word) & -int(word)).bit_length() - 1)
        decode = stars.stars_to_frames.py_func
        assert decode(streams, rows, columns, anchors, *corner, frames)
        assert not quads or not decode(streams[:-1], rows, columns, anchors, *corner, frames)


def npz(**arrays):
    content = io.BytesIO()
    np.savez_compressed(content, **{"neg": np.empty((0, 3), np.uint8), **arrays})
    return content.getvalue()


def declaring(shape):
    header, content = io.BytesIO(), io.BytesIO(npz())
    np.lib.format.write_array_header_1_0(
        header, {"descr": "|u1", "fortran_order": False, "shape": shape}
    )
    with zipfile.ZipFile(content, "a") as archive:
        archive.writestr("pos.npy", header.getvalue() + bytes(3))
    return content.getvalue()


BAD_SAMPLES = {
    "the file is empty": b"",
    "cut off": npz(pos=np.uint8([[20, 20, 1]]))[:-30],
    "no array 'pos'": npz(),
    r"not integers of \(n, 3\)": npz(pos=np.ones((3, 4), np.uint8)),
    r"\[255, 20, 1\] is out of range": npz(pos=np.uint8([[255, 20, 1]])),
    r"\[20, 20, 0\] is out of range": npz(pos=np.uint8([[20, 20, 0]])),
    r"\[20, 20, 9\] is out of range": npz(pos=np.uint8([[20, 20, 9]])),
    "spans -1": npz(pos=np.int64([[-1, 20, 1]])),
    "other than an array of numbers": npz(pos=np.array([print], object)),
    "more than a sample can need": npz(pos=np.zeros((5_000_000, 3), np.uint8)),
    "declared shape": declaring((10**12, 3)),
}


@pytest.mark.parametrize("cause", BAD_SAMPLES)
def test_a_bad_sample_is_named_with_its_cause(root, cause):
    with (
        replaced(root / "release/val/val_0.npz", BAD_SAMPLES[cause]),
        capped(),
        pytest.raises(DamagedFileError, match=rf"val_0\.npz: .*{cause}"),
    ):
        read_all(root / "release")


@pytest.mark.parametrize("name", ["weights.pt", "weights.safetensors"])
@seeded
@given(damage=damages)
def test_weight_files(root, name, damage):
    weights, path = {"fc.weight": torch.arange(600.0).view(20, 30)}, root / name
    (torch.save if name.endswith(".pt") else save_file)(weights, path)
    path.write_bytes(damaged(path.read_bytes(), damage))
    try:
        with capped():
            found = read_state_dict(path)
    except ValueError as error:
        assert name in str(error)
    else:  # safetensors has no checksum, so only its structure can be vouched for
        assert [value.shape for value in found.values()] == [(20, 30)]
        assert name.endswith(".safetensors") or torch.equal(
            found["fc.weight"], weights["fc.weight"]
        )
