import shutil

import pytest
from data_fixtures import QUIETLY, flip_bit, write_files, write_pictures, write_release

from tonic_esimagenet import convert, pack, verify
from tonic_esimagenet.commands import main


@pytest.fixture
def release(tmp_path):
    write_release(tmp_path / "release")
    return tmp_path / "release"


def test_a_whole_dataset_passes(release):
    result = verify(release, **QUIETLY)
    assert (result.ok, result.samples) == (True, 6)


def test_every_missing_and_damaged_sample_is_listed(release):
    (release / "train/class3/class3_1.npz").unlink()
    (release / "train/class999/class999_3.npz").write_bytes(b"")
    flip_bit(release / "val/val_1.npz")
    result = verify(release, **QUIETLY)
    assert not result.ok
    assert result.missing == [f"{release}/train/class3/class3_1.npz: No such file or directory"]
    assert [message.partition(": ")[0] for message in result.damaged] == [
        f"{release}/train/class999/class999_3.npz",
        f"{release}/val/val_1.npz",
    ]


def test_half_a_split_is_a_problem_but_none_of_it_is_not(release):
    (release / "trainlabel.txt").unlink()
    assert "trainlabel.txt is missing" in verify(release, **QUIETLY).missing[0]
    shutil.rmtree(release / "train")
    assert verify(release, **QUIETLY).ok


def test_samples_that_the_list_lacks_are_noticed(release, tmp_path, capsys):
    path = release / "trainlabel.txt"
    path.write_text("".join(f"./{line}" for line in path.read_text().splitlines(True)[:2]))
    write_files(release, {"train/class0/._class0_0.npz": b"", "val/notes.txt": b""})
    lacking = ["train/class3/class3_2.npz", "train/class999/class999_3.npz"]
    assert main(["verify", str(release), "--workers=1"]) == 1
    *lines, total = capsys.readouterr().out.splitlines()
    assert [line.split(": ")[:2] for line in lines] == [
        ["unlisted", f"{release}/{n}"] for n in lacking
    ]
    assert total == "4 samples checked: 0 missing, 0 damaged, 2 unlisted"
    assert [e.source for e in pack(release, tmp_path / "packed", **QUIETLY).skipped] == lacking


def test_packed_files(release, tmp_path):
    pack(release, tmp_path / "packed", **QUIETLY)
    flip_bit(tmp_path / "packed/train-00000.arrow")
    (tmp_path / "packed/val-00000.arrow").unlink()
    result = verify(tmp_path / "packed", **QUIETLY)
    assert (result.samples, len(result.damaged), len(result.missing)) == (6, 1, 2)
    assert "val-00000.arrow (for val_1.npz)" in result.missing[1]


def test_a_shortened_list_is_noticed(tmp_path):
    convert(write_pictures(tmp_path / "in", ["a/0.png", "a/1.png"]), tmp_path / "out", **QUIETLY)
    path = tmp_path / "out/trainlabel.txt"
    path.write_text(path.read_text().splitlines()[0])
    assert "was made with 2" in verify(tmp_path / "out", **QUIETLY).damaged[0]
