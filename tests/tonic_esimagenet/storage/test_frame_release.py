import numpy as np
import pytest
import reference
from data_fixtures import QUIETLY, write_files, write_release

from tonic_esimagenet import DamagedFileError, ESImageNet, pack, verify


@pytest.fixture
def frames(tmp_path):
    """Writes a frame release of the validation split, and gives its frames."""
    frames = [reference.frames(*sample) for sample in write_release(tmp_path / "events")["val"]]
    frames[1][0, 1, 0, 0] = frames[1][7, 0, 223, 223] = 1
    write_files(tmp_path, {"frames/vallabel.csv": "0.npz,5\n1.npz,999\n"})
    (tmp_path / "frames/val").mkdir()
    for number, sample in enumerate(frames):
        authors = np.stack([sample[:, 1], sample[:, 0]]).astype(np.int8)
        np.savez_compressed(tmp_path / f"frames/val/{number}.npz", authors)
    return frames


@pytest.mark.parametrize("folder", ["frames", "packed"])
def test_it_serves_the_same_samples_packed_or_not(tmp_path, frames, folder):
    pack(tmp_path / "frames", tmp_path / "packed", **QUIETLY)
    dataset = ESImageNet(tmp_path / folder, train=False, output="frames")
    assert dataset.targets.tolist() == [5, 999]
    assert all(np.array_equal(dataset[index][0], frames[index]) for index in range(2))
    events = ESImageNet(tmp_path / folder, train=False)[0][0]
    assert np.array_equal(events, ESImageNet(tmp_path / "events", train=False)[0][0])
    assert verify(tmp_path / folder, **QUIETLY).ok
    with pytest.raises(ValueError, match="already centred"):
        ESImageNet(tmp_path / folder, train=False, centred=False)
    with pytest.raises(ValueError, match="already centred"):
        dataset.stored(0)


def test_training_files_are_found_as_the_authors_script_names_them(tmp_path, frames):
    root = write_files(tmp_path / "frames", {"trainlabel.csv": "class5/class5_1.npy,5\n"})
    (root / "train/class5").mkdir(parents=True)
    with np.load(root / "val/0.npz") as arrays:
        np.savez_compressed(root / "train/class5/class5_1.npy", arrays["arr_0"])
    assert np.array_equal(ESImageNet(root, output="frames")[0][0], frames[0])
    assert verify(root, **QUIETLY).ok
    assert pack(root, tmp_path / "packed", **QUIETLY).samples == {"train": 1, "val": 2}


def test_a_missing_split_is_named(tmp_path, frames):
    with pytest.raises(FileNotFoundError, match=r"trainlabel\.csv is missing"):
        ESImageNet(tmp_path / "frames")


@pytest.mark.parametrize(
    ("array", "cause"),
    [
        (np.zeros((8, 2, 224, 224), np.int8), r"not int8 \(2, 8, 224, 224\)"),
        (np.full((2, 8, 224, 224), -1, np.int8), "other than 0 and 1"),
        (np.zeros((2, 8, 224, 224)), "more than a sample can need"),
    ],
)
def test_a_wrong_array_is_named(tmp_path, frames, array, cause):
    np.savez_compressed(tmp_path / "frames/val/1.npz", array)
    with pytest.raises(DamagedFileError, match=rf"1\.npz: .*{cause}"):
        ESImageNet(tmp_path / "frames", train=False)[1]
