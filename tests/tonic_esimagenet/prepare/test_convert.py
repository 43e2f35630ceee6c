import io
import json
import os
import shutil
import struct
import zipfile
import zlib

import numpy as np
import pyarrow as pa
import pytest
import reference
from data_fixtures import (
    QUIETLY,
    SHARED,
    SYNTHETIC,
    picture,
    picture_bytes,
    tar_bytes,
    tree,
    write_files,
    write_pictures,
)
from PIL import Image
from pyarrow import parquet

from tonic_esimagenet import (
    ODG,
    DamagedFileError,
    ESImageNet,
    PictureFolder,
    convert,
    make_path,
    open_splits,
)
from tonic_esimagenet.commands import main

BOTH_LAYOUTS = pytest.mark.parametrize("packed", [False, True], ids=["npz", "packed"])
NAMES = ["train/cat/a.png", "train/cat/b.png", "train/dog/c.png", "val/dog/d.png"]


@pytest.fixture
def source(tmp_path):
    return write_pictures(tmp_path / "pictures", NAMES)


@pytest.mark.parametrize("folder", [SYNTHETIC, SHARED / "photos"], ids=["synthetic", "photos"])
def test_files_are_the_authors(tmp_path, folder):
    if not folder.exists():
        pytest.skip("needs the photographs")
    expected = json.loads((folder / "expected.json").read_text())
    shutil.copytree(folder, tmp_path / "pictures" / "all")
    convert(tmp_path / "pictures", tmp_path / "out", **QUIETLY)
    lines = (tmp_path / "out" / "trainlabel.txt").read_text().splitlines()
    assert len(lines) == sum(e["on"] + e["off"] >= 1000 for e in expected.values())
    for name, label, height, width in (line.split(" ") for line in lines):
        path, plain = tmp_path / "out" / "train" / name, io.BytesIO()
        entry = expected[path.stem]
        assert (label, int(height), int(width)) == ("0", entry["height"], entry["width"])
        with np.load(path) as arrays, zipfile.ZipFile(path) as archive:
            assert reference.digest(arrays["pos"], arrays["neg"]) == entry["stored"]
            assert (arrays["pos"].dtype, arrays["pos"].shape) == (np.uint8, (entry["on"], 3))
            assert archive.testzip() is None
            np.savez_compressed(plain, **arrays)
        assert path.stat().st_size <= 1.1 * plain.tell()


@BOTH_LAYOUTS
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"size": 32, "threshold": 0.1},
        {"size": 255},
        {"size": 256},
        {"size": (700, 300), "path": "rcls"},
        {"size": 16, "path": [(0, 0), (3, 1)]},
        {"path": make_path("odg", 19)},
    ],
    ids=str,
)
def test_result_opens_with_its_settings(source, tmp_path, packed, settings):
    odg = ODG(**settings, output="frames")
    manifest = convert(source, tmp_path / "out", odg, packed=packed, **QUIETLY)
    assert manifest.samples == {"train": 3, "val": 1}
    for train in (True, False):
        dataset = ESImageNet(tmp_path / "out", train, output="frames")
        assert (dataset.sensor_size, dataset.classes) == (odg.sensor_size, ["cat", "dog"])
        pairs = zip(dataset, PictureFolder(source, train), strict=True)
        for (frames, label), (image, expected_label) in pairs:
            assert frames.any()
            assert np.array_equal(frames, odg(image))
            assert label == expected_label


def test_few_events_are_dropped_only_in_the_release_geometry(source, tmp_path):
    Image.new("L", (50, 50), 128).save(source / "val/dog/flat.png")
    manifest = convert(source, tmp_path / "release", **QUIETLY)
    assert manifest.skipped == [("val/dog/flat.png", "under 1,000 events", False)]
    assert "flat.png" in (tmp_path / "release" / "es-imagenet.json").read_text()
    for packed in (False, True):
        assert not convert(
            source, tmp_path / f"{packed}", ODG(32), packed=packed, **QUIETLY
        ).skipped
        assert len(ESImageNet(tmp_path / f"{packed}", train=False)[1][0]) == 0


@pytest.mark.parametrize("size", [None, 32])
def test_pictures_that_mostly_give_no_events_stop_it_before_any_work(tmp_path, size):
    source = write_pictures(tmp_path / "in", [f"a/{n}.png" for n in range(10)])
    (source / "b").mkdir()
    for number in range(30):  # 12 bits in 16, after a class that is fine
        levels = np.asarray(picture(number).convert("L"), np.uint16) << 4
        Image.fromarray(levels).save(source / f"b/{number}.png")
    with pytest.raises(ValueError, match="no events"):
        convert(source, tmp_path / "out", ODG(size), **QUIETLY)
    assert not (tmp_path / "out").exists()


def test_14_bit_pictures_stop_it_unless_the_threshold_suits_them(tmp_path):
    (source := tmp_path / "in/a").mkdir(parents=True)
    for number in range(4):
        blocks = np.random.default_rng(number).integers(0, 2**14, (16, 16), np.uint16)
        Image.fromarray(blocks).save(source / f"{number}.png")
    with pytest.raises(ValueError, match=r"25% of full brightness.*14-bit.*threshold to 0\.044"):
        convert(source.parent, tmp_path / "out", ODG(16), **QUIETLY)
    with pytest.raises(ValueError, match="14-bit"):
        open_splits(source.parent, {"size": 16})
    assert convert(source.parent, tmp_path / "out", ODG(16, 0.044), **QUIETLY).samples
    Image.new("L", (16, 16), 64).save(source / "bright.png")  # so the others are merely dark
    assert open_splits(source.parent, {"size": 16})


def test_a_few_empty_samples_are_counted(source, tmp_path, capsys):
    Image.new("L", (50, 50), 128).save(source / "val/dog/flat.png")
    for _ in range(2):
        assert main(["convert", str(source), str(tmp_path / "out"), "--size=32"]) == 0
        assert "1 of the samples have no events" in capsys.readouterr().out


@pytest.mark.parametrize("form", ["webdataset", "parquet"])
def test_shards_whose_classes_and_names_recur_lose_no_sample(tmp_path, form):
    pictures, labels = [picture_bytes(seed) for seed in range(16)], [0, 1] * 8
    for shard in range(2):
        some = list(enumerate(range(8 * shard, 8 * shard + 8)))
        if form == "webdataset":
            files = {}
            for key, n in some:
                files |= {f"{key}.png": pictures[n], f"{key}.cls": b"%d" % labels[n]}
            write_files(tmp_path / "in", {f"train-{shard:04}.tar": tar_bytes(files)})
        else:
            rows = [
                {"image": {"bytes": pictures[n], "path": f"{key}.png"}, "label": labels[n]}
                for key, n in some
            ]
            path = (
                write_files(tmp_path / "in", {"README.md": ""})
                / f"train-{shard:05}-of-00002.parquet"
            )
            parquet.write_table(pa.Table.from_pylist(rows), path, row_group_size=3)
    odg = ODG(16, output="frames")
    for _ in range(2):
        convert(tmp_path / "in", tmp_path / "out", odg, **QUIETLY)
    dataset = ESImageNet(tmp_path / "out", output="frames")
    assert dataset.targets.tolist() == labels
    assert all(np.array_equal(dataset[n][0], odg(picture(n))) for n in range(16))


def test_awkward_names_stay_apart_and_readable(tmp_path):
    names = ["a.jpg", "a.png", "A.PNG", "a_1.png", "v1.2 final.JPEG", "é,;'\"#.png", "猫.png"]
    names += ["犬.png", "=1+1.png", "-x.png", "line\nbreak.png", "deep/a.png", "x" * 251 + ".png"]
    names.append(os.fsdecode(b"\xff.png"))
    source = write_pictures(tmp_path / "in", [f"val/{c}/{n}" for c in ("ü 1", "b") for n in names])
    write_files(source, {"val/b/.DS_Store": b"0", "val/b/._a.jpg": b"0", "val/__MACOSX/a.jpg": b""})
    assert not convert(source, tmp_path / "out", **QUIETLY).skipped
    # SpikingJelly's way to read the list
    listed = np.loadtxt(tmp_path / "out/vallabel.txt", delimiter=" ", usecols=(0,), dtype=str)
    assert sorted(listed) == sorted(tree(tmp_path / "out/val"))
    assert len({name.lower() for name in listed}) == 2 * len(names)
    assert all(name[0].isalnum() and name.isascii() for name in listed)
    dataset = ESImageNet(tmp_path / "out", train=False)
    assert dataset.classes == ["b", "ü 1"]
    for (events, _), (image, _) in zip(dataset, PictureFolder(source, False), strict=True):
        assert np.array_equal(events, ODG()(image))


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
def test_unreadable_pictures_are_reported_and_the_rest_converted(source, tmp_path):
    huge = bytearray(picture_bytes(0))
    huge[16:24] = struct.pack(">II", 9000, 9000)
    huge[29:33] = struct.pack(">I", zlib.crc32(huge[12:29]))
    files = {"cut.jpg": picture_bytes(0, "JPEG")[:-400], "empty.jpg": b"", "huge.png": huge}
    files |= {"page.jpg": b"<html>", "png.JPEG": picture_bytes(1), "photo.heic": b"0"}
    write_files(source / "train/cat", files)
    picture(2).convert("CMYK").save(source / "train/cat/cmyk.JPG")
    (source / "train/cat/link.jpg").symlink_to("nowhere")
    os.mkfifo(source / "train/cat/pipe.jpg")
    picture(3).save(source / "train/stray.png")
    manifest = convert(source, tmp_path / "out", **QUIETLY)
    reasons = {entry.source.rpartition("/")[2]: entry.reason for entry in manifest.skipped}
    assert len(manifest.failed) == 6
    assert "truncated" in reasons["cut.jpg"]
    assert "over 80,000,000 pixels" in reasons["huge.png"]
    assert reasons["stray.png"] == "not in a class folder"
    assert reasons["photo.heic"] == "Pillow cannot read .heic files"
    assert len(ESImageNet(tmp_path / "out")) == 5


def test_other_settings_or_sources_are_refused(source, tmp_path):
    out = tmp_path / "out"
    first, before = convert(source, out, **QUIETLY), tree(out)
    assert (
        convert(shutil.copytree(source, tmp_path / "moved"), out, **QUIETLY).source == first.source
    )
    for options, cause in [
        ({"odg": ODG(threshold=0.2)}, "threshold 0.18, not 0.2"),
        ({"odg": ODG(size=32)}, "size None, not"),
        ({"odg": ODG(path="rcls")}, "path"),
        ({"packed": True}, "layout npz, not packed"),
    ]:
        with pytest.raises(FileExistsError, match=cause):
            convert(source, out, **options, **QUIETLY)
    write_pictures(source, ["train/dog/new.png"])
    with pytest.raises(FileExistsError, match="another source"):
        convert(source, out, **QUIETLY)
    assert tree(out) == before


def test_a_source_that_differs_only_in_content_is_refused(tmp_path):
    one, two = (
        write_files(tmp_path / f"{n}", {"a/0.bmp": picture_bytes(n, "BMP")}) for n in (1, 2)
    )
    convert(one, tmp_path / "out", **QUIETLY)
    with pytest.raises(FileExistsError, match="another source"):
        convert(two, tmp_path / "out", **QUIETLY)


def test_other_peoples_files_are_left_alone(source, tmp_path):
    out = write_files(tmp_path / "out", {"trainlabel.txt": "mine"})
    with pytest.raises(FileExistsError, match=r"other files, such as trainlabel\.txt"):
        convert(source, out, **QUIETLY)
    assert [path.read_text() for path in out.iterdir()] == ["mine"]
    with pytest.raises(ValueError, match="inside the source"):
        convert(source, source / "train" / "out", **QUIETLY)


def test_samples_without_their_manifest_do_not_pass_as_the_release(source, tmp_path):
    convert(source, tmp_path / "out", ODG(threshold=0.1), **QUIETLY)
    (tmp_path / "out" / "es-imagenet.json").unlink()
    with pytest.raises(DamagedFileError, match="other ODG settings"):
        ESImageNet(tmp_path / "out")[0]


def test_a_source_without_splits_is_training_data(source, tmp_path):
    assert convert(source / "train", tmp_path / "out", **QUIETLY).samples == {"train": 3}
    with pytest.raises(FileNotFoundError, match="no val samples"):
        ESImageNet(tmp_path / "out", train=False)


def test_a_source_without_pictures_leaves_nothing(tmp_path):
    source = write_files(tmp_path / "in", {"cat/notes.txt": "no"})
    with pytest.raises(FileNotFoundError, match="no pictures in class folders"):
        convert(source, tmp_path / "out", **QUIETLY)
    assert not (tmp_path / "out").exists()
