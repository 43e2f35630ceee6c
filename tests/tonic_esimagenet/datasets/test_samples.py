import os
import pickle
import shutil

import numpy as np
import pytest
from data_fixtures import QUIETLY, picture, picture_bytes, write_files, write_pictures

from tonic_esimagenet import ODG, ESImageNet, PictureFolder, Samples, convert, open_splits
from tonic_esimagenet.pictures import files

NAMES = ["train/cat/a.png", "train/dog/b.png", "val/dog/c.png"]
SMALL = ODG(32, output="frames")


@pytest.fixture
def photos(tmp_path):
    return write_pictures(tmp_path / "photos", NAMES)


def seeds(samples):
    """Which of the test pictures each sample's frames are."""
    known = [SMALL(picture(seed)).tobytes() for seed in range(3)]
    return [known.index(frames.tobytes()) for _, frames in pickle.loads(pickle.dumps(samples))]


def test_every_kind_of_source_gives_its_frames(photos, tmp_path):
    data, packed = tmp_path / "data", tmp_path / "packed"
    convert(photos, data, SMALL, **QUIETLY)
    convert(photos, packed, SMALL, packed=True, **QUIETLY)
    for source, expected in [
        (photos, [0, 1, 2]),
        (data, [0, 1, 2]),
        (packed, [0, 1, 2]),
        (data / "train", [0, 1]),
        (str(photos / NAMES[1]), [1]),
        (picture(1), [1]),
        (np.asarray(picture(2)), [2]),
        (PictureFolder(photos), [0, 1]),
        (ESImageNet(data, classes=["dog"]), [1]),
        (
            [data / "val/c.npz", picture(1), photos / "train/cat", data / "train/class1/b.npz"],
            [2, 1, 0, 1],
        ),
    ]:
        assert seeds(Samples(source, {"size": 32})) == expected, source
    assert seeds(Samples(data, split="val")) == seeds(Samples(photos, SMALL, "val")) == [2]
    assert [name for name, _ in Samples(photos)] == [f"{photos}/{name}" for name in NAMES]
    assert Samples(open_splits(photos, {})["val"]).name(0) == NAMES[2]
    with pytest.raises(ValueError, match=r"c\.npz was made with size \[32, 32\]"):
        Samples([data / "val/c.npz"], ODG())


def test_a_lone_sample_is_read_only_if_it_is_centred(photos, tmp_path):
    frames = ODG(output="frames")(picture(0))
    np.savez_compressed(tmp_path / "x.npy", frames[:, ::-1].swapaxes(0, 1).astype(np.int8))
    assert np.array_equal(Samples(tmp_path / "x.npy.npz")[0][1], frames)
    convert(photos, tmp_path / "data", **QUIETLY)
    with pytest.raises(ValueError, match=r"c\.npz.*must lie in their dataset"):
        Samples(shutil.copy(tmp_path / "data/val/c.npz", tmp_path))
    with pytest.raises(FileNotFoundError, match=r"nowhere\.png"):
        Samples([photos, tmp_path / "nowhere.png"])


def test_pictures_without_labels_open_only_on_request(photos):
    with pytest.raises(FileNotFoundError, match="have no classes"):
        open_splits(photos / "train/cat", {})
    flat = open_splits(photos / "train/cat", {"size": 32}, allow_unlabelled=True)["train"]
    assert (flat.class_ids, flat[0][1], seeds([pair[::-1] for pair in flat])) == ([], -1, [0])
    assert open_splits(photos / "val", {}, allow_unlabelled=True)["train"].class_ids == []
    assert open_splits(photos, {}, allow_unlabelled=True)["val"].class_ids == ["cat", "dog"]


@pytest.mark.parametrize("read", [True, False], ids=["content", "times"])
def test_a_digest_follows_each_picture_but_not_the_folder(tmp_path, monkeypatch, read):
    if not read:
        monkeypatch.setattr(files, "_DIGESTED_BYTES", 0)
    root = write_files(tmp_path / "a", {f"c/{n}.bmp": picture_bytes(n, "BMP") for n in range(120)})
    os.utime(root / "c/77.bmp", (0, 0))
    before = PictureFolder(root).digest()
    copy = shutil.copytree(
        root, tmp_path / "b", copy_function=shutil.copy if read else shutil.copy2
    )
    assert PictureFolder(copy).digest() == before
    write_files(root, {"c/77.bmp": picture_bytes(500, "BMP")})
    assert PictureFolder(root).digest() != before


@pytest.mark.parametrize("packed", [False, True])
def test_a_datasets_digest_follows_its_events(photos, tmp_path, packed):
    def digest(name, **options):
        convert(photos, tmp_path / name, SMALL, packed=packed, **QUIETLY)
        return ESImageNet(tmp_path / name, **options).digest()

    before = digest("a")
    assert digest("b") == before != digest("b", classes=["dog", "cat"])
    write_files(photos, {NAMES[1]: picture_bytes(9)})
    assert digest("c") != before
