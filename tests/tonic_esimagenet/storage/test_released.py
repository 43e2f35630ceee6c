"""Release 0.1.0 wrote these files, and read `expected.json` from them. Never make them again."""

import hashlib
import json
import shutil

import numpy as np
import pytest
from data_fixtures import QUIETLY, SHARED, SYNTHETIC, flip_bit, tree

from tonic_esimagenet import ODG, ESImageNet, convert, pack, verify

RELEASED = SYNTHETIC.parent / "released" / "datasets"
EXPECTED = json.loads((RELEASED / "expected.json").read_text())
RCLS = ODG((40, 30), 0.1, "rcls")
FINISHED = pytest.mark.parametrize("name", EXPECTED)


@pytest.fixture
def root(tmp_path):
    return shutil.copytree(RELEASED, tmp_path / "released")


def samples(folder):
    splits = (ESImageNet(folder, train, output="frames") for train in (True, False))
    return [f"{y} {hashlib.md5(x.tobytes()).hexdigest()}" for split in splits for x, y in split]


def run_again(root, name):
    if name == "packed":
        return pack(root / "converted", root / name, **QUIETLY)
    odg = RCLS if "rcls" in name else ODG()
    return convert(root / "pictures", root / name, odg, packed="packed" in name, **QUIETLY)


@FINISHED
def test_it_opens_whole(name):
    assert samples(RELEASED / name) == EXPECTED[name]
    dataset = ESImageNet(RELEASED / name)
    assert dataset.classes == ["cat", "dog"]
    assert dataset.odg.settings == (RCLS if "rcls" in name else ODG()).settings
    assert dataset.data[6].endswith("class1/6.npz")
    assert verify(RELEASED / name, **QUIETLY).ok


@FINISHED
def test_its_job_leaves_it_alone_or_repairs_it(root, name):
    assert run_again(root, name).samples == {"train": 7, "val": 1}
    assert tree(root) == tree(RELEASED)
    if "packed" in name:
        (root / name / "val-00000.arrow").unlink()
    else:
        flip_bit(root / name / "val/7.npz")
    assert run_again(root, name).repaired == 1
    assert samples(root / name) == EXPECTED[name]


@pytest.mark.parametrize("name", ["converted", "packed-rcls"])
def test_a_change_that_its_digest_missed_is_noticed(root, name, monkeypatch):
    """Release 0.1.0 knew most pictures by name and size alone."""
    path, before = root / "pictures/train/dog/5.bmp", tree(root / name)
    shutil.copy(root / "pictures/train/cat/0.bmp", path)
    recorded = json.loads((root / name / "es-imagenet.json").read_text())["source"]
    monkeypatch.setattr("tonic_esimagenet.storage.manifest.Manifest.listing_digest", recorded)
    with pytest.raises(FileExistsError, match=r"from train/dog/5\.bmp, which has changed"):
        run_again(root, name)
    assert tree(root / name) == before


@pytest.mark.parametrize("name", ["converted-rcls", "packed-rcls"])
def test_a_job_that_it_began_is_finished(root, name):
    run_again(root, f"begun-{name}")
    assert samples(root / f"begun-{name}") == EXPECTED[name]
    assert tree(root / f"begun-{name}").keys() == tree(root / name).keys()


@pytest.mark.skipif(not SHARED.exists(), reason="needs the packed validation samples")
def test_a_real_one_opens_whole():
    digest, dataset = hashlib.md5(), ESImageNet(SHARED / "es-imagenet-val", False, output="frames")
    for frames, label in dataset:
        digest.update(np.packbits(frames).tobytes() + b"%d" % label)
    assert (len(dataset), digest.hexdigest()) == (997, "a394557cf671a5a623bb859c953fb3ea")
