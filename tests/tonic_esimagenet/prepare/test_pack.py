import json
import multiprocessing
import operator
import pickle
import shutil
from concurrent.futures import ProcessPoolExecutor
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pytest
import reference
from data_fixtures import QUIETLY, SHARED, flip_bit, tree, write_pictures, write_release
from hypothesis import given, settings
from hypothesis import strategies as st

from tonic_esimagenet import ODG, DamagedFileError, ESImageNet, convert, make_path, pack
from tonic_esimagenet.odg.geometry import Window
from tonic_esimagenet.storage.codec import Codec


@pytest.fixture
def samples(tmp_path):
    return write_release(tmp_path / "release")


def test_the_release_comes_back_exactly(tmp_path, samples):
    pack(tmp_path / "release", tmp_path / "packed", **QUIETLY)
    for split, expected in samples.items():
        dataset = ESImageNet(tmp_path / "packed", split == "train", output="frames")
        original = ESImageNet(tmp_path / "release", split == "train")
        assert np.array_equal(dataset.targets, original.targets)
        assert dataset.classes == original.classes
        for index, sample in enumerate(expected):
            assert original.data[index].endswith(f"/{split}/{dataset.data[index]}")
            assert np.array_equal(dataset[index][0], reference.frames(*sample))
            for stored, array in zip(dataset.stored(index).values(), sample[:2], strict=True):
                np.testing.assert_array_equal(stored, array, strict=True)


@pytest.mark.skipif(not SHARED.exists(), reason="needs the authors' files")
def test_the_authors_files_come_back_exactly(tmp_path):
    pack(SHARED / "release", tmp_path, **QUIETLY)
    for train in (True, False):
        for index, path in enumerate(ESImageNet(SHARED / "release", train).data):
            with np.load(path) as arrays:
                for key, stored in ESImageNet(tmp_path, train).stored(index).items():
                    np.testing.assert_array_equal(stored, arrays[key], strict=True)


def test_only_the_validation_split(tmp_path):
    write_release(tmp_path / "release", train=())
    assert pack(tmp_path / "release", tmp_path / "packed", **QUIETLY).samples == {"val": 2}
    assert ESImageNet(tmp_path / "packed", train=False).targets.tolist() == [3, 0]


def test_packing_converted_data_equals_converting_packed(tmp_path):
    source = write_pictures(tmp_path / "in", [f"{n % 3}/{n}.png" for n in range(70)])
    convert(source, tmp_path / "npz", ODG(size=(40, 30)), **QUIETLY)
    convert(source, tmp_path / "direct", ODG(size=(40, 30)), packed=True, **QUIETLY)
    pack(tmp_path / "npz", tmp_path / "packed", **QUIETLY)
    pack(tmp_path / "packed", tmp_path / "again", **QUIETLY)
    assert tree(tmp_path / "packed") == tree(tmp_path / "again")
    differing = tree(tmp_path / "direct").items() - tree(tmp_path / "packed").items()
    assert [name for name, _ in differing] == ["es-imagenet.json"]
    assert ESImageNet(tmp_path / "again").sensor_size == (40, 30, 2)


def test_a_damaged_sample_stops_the_run_unless_skipped(tmp_path, samples):
    release, path = tmp_path / "release", tmp_path / "release/val/val_1.npz"
    flip_bit(path)
    with pytest.raises(DamagedFileError, match=r"val_1\.npz"):
        pack(release, tmp_path / "packed", **QUIETLY)
    (release / "train/class0/class0_0.npz").unlink()
    manifest = pack(release, tmp_path / "packed", skip_damaged=True, **QUIETLY)
    assert manifest.samples == {"train": 3, "val": 1}
    assert [entry.source for entry in manifest.failed if entry.reason] == [
        "train/class0/class0_0.npz",
        "val/val_1.npz",
    ]


def test_another_source_is_refused(tmp_path, samples):
    pack(tmp_path / "release", tmp_path / "packed", **QUIETLY)
    np.savez(tmp_path / "release/val/val_0.npz", pos=samples["val"][0][1], neg=samples["val"][0][0])
    with pytest.raises(FileExistsError, match="another source"):
        pack(tmp_path / "release", tmp_path / "packed", **QUIETLY)


def test_files_are_plain_arrow(tmp_path, samples):
    pack(tmp_path / "release", tmp_path / "packed", **QUIETLY)
    shard = (tmp_path / "packed/train-00000.arrow").read_bytes()
    index = pa.ipc.open_file((tmp_path / "packed/train-index.arrow").read_bytes()).read_all()
    placed = [shard[row["offset"] :][: row["length"]] for row in index.to_pylist()]
    assert pa.ipc.open_file(shard).read_all()["sample"].to_pylist() == placed
    assert index["label"].to_pylist() == [0, 3, 3, 999]


def test_damage_is_named(tmp_path, samples):
    packed = tmp_path / "packed"
    pack(tmp_path / "release", packed, **QUIETLY)
    flip_bit(packed / "val-00000.arrow")
    with pytest.raises(DamagedFileError, match=r"val-00000\.arrow, sample val_0\.npz: .*checksum"):
        ESImageNet(packed, train=False)[0]
    shutil.copy(packed / "val-index.arrow", packed / "train-index.arrow")
    with pytest.raises(DamagedFileError, match=r"train-index\.arrow: .*checksum"):
        ESImageNet(packed)


@pytest.mark.parametrize(
    ("change", "message"),
    [({"version": 2}, "version 2.*upgrade"), ({"class_ids": ["a"]}, "edited or damaged")],
)
def test_a_newer_or_edited_manifest_is_refused(tmp_path, samples, change, message):
    pack(tmp_path / "release", tmp_path / "packed", **QUIETLY)
    path = tmp_path / "packed/es-imagenet.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    with pytest.raises(ValueError, match=rf"es-imagenet\.json.*{message}"):
        ESImageNet(tmp_path / "packed")


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_workers_read_a_dataset_that_is_already_in_use(tmp_path, samples, method):
    pack(tmp_path / "release", tmp_path / "packed", **QUIETLY)
    dataset = ESImageNet(tmp_path / "packed")
    expected = [events for events, _ in pickle.loads(pickle.dumps(dataset))]
    with ProcessPoolExecutor(1, multiprocessing.get_context(method)) as pool:
        found = [events for events, _ in pool.map(operator.getitem, [dataset] * 4, range(4))]
    assert all(map(np.array_equal, found, expected))


@settings(derandomize=True, deadline=None, max_examples=150, database=None)
@given(
    steps=st.sampled_from([1, 2, 7, 8, 9, 16, 127]),
    name=st.sampled_from(["odg", "saccade"]),
    canvas=st.builds(Window, st.just(0), st.just(0), st.integers(1, 40), st.integers(1, 110)),
    window=st.builds(Window, *[st.integers(-50, 50)] * 2, st.integers(1, 60), st.integers(1, 120)),
    density=st.sampled_from([0, 0.001, 0.1, 1]),
)
def test_codec_keeps_any_events_and_serves_any_window(steps, name, canvas, window, density):
    shape = (steps, 2, canvas.height, canvas.width)
    frames = (np.random.default_rng(steps).random(shape) < density).astype(np.uint8)
    codec = Codec(make_path(name, steps))
    data = codec.encode(frames)
    assert np.array_equal(codec.decode(data, canvas, canvas), frames)
    padded = np.pad(frames, [(0, 0), (0, 0), (50, 110), (50, 170)])
    expected = padded[..., window.top + 50 :, window.left + 50 :][..., : window[2], : window[3]]
    assert np.array_equal(codec.decode(data, canvas, window), expected)


def test_the_documented_format_decodes_a_sample(samples, tmp_path):
    """docs/formats.md in plain Python. Files in users' hands depend on this not changing."""
    pack(tmp_path / "release", tmp_path / "packed", **QUIETLY)
    shard = pa.ipc.open_file((tmp_path / "packed/val-00000.arrow").read_bytes()).read_all()
    data = shard["sample"][0].as_py()
    top, left, rows, columns = np.frombuffer(data, "<u2", 4).tolist()
    plain = pa.decompress(data[12:], int.from_bytes(data[8:12], "little"), "zstd", asbytes=True)
    masks, moves = iter(plain[-(-rows * columns // 8) * 8 :]), list(pairwise(reference.PATH))
    events = {True: [], False: []}
    for quad, flags in enumerate(plain[: rows * columns]):
        for bit in (bit for bit in range(8) if flags >> bit & 1):
            y = 2 * (top + quad // columns) + (bit >> 1 & 1)
            x, mask = 2 * (left + quad % columns) + (bit & 1), next(masks)
            for step, (a, b) in enumerate(moves):
                if mask >> step & 1:
                    row, column = y + min(a, b)[0] - 2, x + min(a, b)[1] - 2
                    events[(bit >= 4) != (a < b)].append((step + 1, row, column))
    for is_on, expected in zip((True, False), samples["val"][0][:2], strict=True):
        assert [[r, c, step] for step, r, c in sorted(events[is_on])] == expected.tolist()
