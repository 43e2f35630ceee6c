"""WebDataset shards and the Hugging Face hub's parquet files."""

import io
import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from data_fixtures import QUIETLY, picture, picture_bytes, tar_bytes, write_files

from tonic_esimagenet import (
    ODG,
    ESImageNet,
    PictureFolder,
    Samples,
    class_names,
    convert,
    imagenet_ids,
    open_splits,
)
from tonic_esimagenet.pictures import parquet
from tonic_esimagenet.pictures.layouts import Source

IDS = imagenet_ids()
HUB_NAMES = [f"{name}, its Latin name" for name in class_names(IDS)]
SMALL = ODG(24, output="frames")


def hub_file(labels, names=None, first=0, paths=None, group=2, columns=("image", "label")):
    """As the `datasets` library writes it. Row n holds the test picture `first` + n."""
    paths = paths or [None] * len(labels)
    images = [{"bytes": picture_bytes(first + n), "path": path} for n, path in enumerate(paths)]
    kind = pa.struct([("bytes", pa.binary()), ("path", pa.string())])
    table = pa.table([pa.array(images, kind), pa.array(labels)], columns)
    if names:
        features = {
            columns[0]: {"_type": "Image"},
            columns[1]: {"names": names, "_type": "ClassLabel"},
        }
        table = table.replace_schema_metadata(
            {"huggingface": json.dumps({"info": {"features": features}})}
        )
    content = io.BytesIO()
    pq.write_table(table, content, row_group_size=group)
    return content.getvalue()


def shard(labels, first=0, keys=None):
    members = {}
    for n, (key, label) in enumerate(zip(keys or range(len(labels)), labels, strict=True)):
        members[f"{key}.jpg"], members[f"{key}.json"] = picture_bytes(first + n), b"{}"
        if label is not None:
            members[f"{key}.cls"] = f"{label}\n".encode()
    return tar_bytes(members)


def converted(root, files):
    """Each split's classes, in the order of the test pictures."""
    made = convert(write_files(root / "in", files), root / "out", SMALL, **QUIETLY)
    seeds = {SMALL(picture(seed)).tobytes(): seed for seed in range(10)}
    found = {}
    for split in made.samples:
        dataset = ESImageNet(root / "out", split == "train", output="frames")
        pairs = sorted((seeds[frames.tobytes()], made.class_ids[t]) for frames, t in dataset)
        found[split] = [class_id for _, class_id in pairs]
    return made, found


def test_the_hubs_imagenet_gets_wordnet_ids(tmp_path):
    files = {
        "data/train-00000-of-00002.parquet": hub_file([999, 0, 517], HUB_NAMES),
        "data/train-00001-of-00002.parquet": hub_file([134, 999], HUB_NAMES, 3),
        "data/validation-00000-of-00001.parquet": hub_file(
            [65], HUB_NAMES, 5, ["ILSVRC2012_val_00000001_n01751748.JPEG"]
        ),
        "data/test-00000-of-00001.parquet": hub_file([-1], HUB_NAMES),
        "sample.png": picture_bytes(0),
    }
    made, found = converted(tmp_path, files)
    assert made.class_ids == IDS
    assert found == {"train": [IDS[n] for n in (999, 0, 517, 134, 999)], "val": ["n01751748"]}
    assert [entry.source for entry in made.skipped] == ["data/test-00000-of-00001.parquet"]


def test_another_hub_dataset_keeps_its_names_and_their_order(tmp_path):
    options = {"names": ["zebra", "ant", "ant"], "columns": ("img", "fine_label")}
    files = {
        "plain_text/train-00000-of-00003.parquet": hub_file([1, 0, 2, -1], **options),
        "plain_text/test-00000-of-00001.parquet": hub_file([0], first=5, **options),
    }
    assert converted(tmp_path / "shown", files | {"assets/x.png": picture_bytes(0)})[1]["val"]
    made, found = converted(tmp_path, files)
    assert made.class_ids == ["zebra", "ant 1", "ant 2"]
    assert found == {"train": ["ant 1", "zebra", "ant 2"], "val": ["zebra"]}
    assert [entry.reason[:15] for entry in made.skipped] == ["only 1 of the 3", "it has no label"]
    assert np.array_equal(Samples(tmp_path / "in", SMALL, "train")[2][1], SMALL(picture(2)))
    with pytest.raises(ValueError, match="es-imagenet convert"):
        PictureFolder(tmp_path / "in")


def test_a_row_group_is_streamed_once(tmp_path, monkeypatch):
    write_files(tmp_path, {"x.parquet": hub_file(["a", "b"] * 40, group=50)})
    files = [file for file, _ in Source(tmp_path / "x.parquet").pictures("train")]
    passes, rewind = [], parquet._GroupReader._rewind
    monkeypatch.setattr(parquet._GroupReader, "_rewind", lambda self: passes.append(rewind(self)))
    assert [file.read() for file in files] == list(map(picture_bytes, range(80)))
    assert len(passes) == 2
    assert files[51].read() == picture_bytes(51)


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        (
            {
                "imagenet1k-train-0000.tar": shard([7, 0], 0, [f"{IDS[7]}_1", f"{IDS[0]}_1"]),
                "imagenet1k-validation-00.tar": shard([65], 2, ["ILSVRC2012_val_00000001"]),
            },
            {"train": [IDS[7], IDS[0]], "val": [IDS[65]]},
        ),
        ({"imagenet1k-validation-00.tar": shard([3])}, {"val": [IDS[3]]}),
        (  # a subset of ImageNet, with labels of its own
            {
                "train-00.tar": shard([0, 1], 0, [f"{IDS[9]}_1", f"{IDS[5]}_1"]),
                "val-00.tar": shard([1], 2),
            },
            {"train": [IDS[9], IDS[5]], "val": [IDS[5]]},
        ),
        (
            {"x/preview.png": picture_bytes(9), "x/train/0.tar": shard([1, 0])},
            {"train": ["1", "0"]},
        ),
        ({"x/a.tar": shard([10, 2, None])}, {"train": ["10", "2"]}),
        (
            {
                "train/0.tar": shard([1]),
                "train/1.tar": shard([1], 1),
                "test/0.tar": shard([0], 2),
                "classnames.txt": "b c\na\n",
            },
            {"train": ["a", "a"], "val": ["b c"]},
        ),
    ],
)
def test_webdataset_shards(tmp_path, files, expected):
    made, found = converted(tmp_path, files)
    assert found == expected
    assert made.class_ids in (sorted(made.class_ids), ["2", "10"], ["b c", "a"])
    for split, dataset in open_splits(tmp_path / "in", {}).items():
        assert sorted(dataset.class_ids[t] for t in dataset.targets) == sorted(expected[split])


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"data/train-00000-of-00001.parquet": b"PAR1"}, "cut off, corrupt or no parquet file"),
        ({"test-00000-of-00001.parquet": hub_file([-1], ["a"])}, "have no labels"),
        ({"train-0000.tar": shard([None]), "train-0001.tar": shard([None])}, r"expected a \.cls"),
        (
            {"a/train.parquet": hub_file([0]), "b/train.parquet": hub_file([0])},
            "different datasets",
        ),
        (
            {"train.parquet": hub_file([0], ["a"]), "val.parquet": hub_file([0], ["b"])},
            "differently",
        ),
        ({"part-0.tar": shard([None]), "part-1.tar": shard([None])}, r"expected a \.cls"),
        ({"a.tar": tar_bytes({"0.jpg": b"0", "0.png": b"0", "0.cls": b"0"})}, "are one sample"),
        ({"train.parquet": hub_file([5], ["a"])}, "has the label 5"),
        ({"train.parquet": hub_file([[1, 2]])}, r"train\.parquet: expected one class in each row"),
        ({"train-0000.tar": shard([0, 1])[:2000]}, "cut off"),
    ],
)
def test_unclear_shards_are_refused(tmp_path, files, cause):
    with pytest.raises((ValueError, FileNotFoundError), match=cause):
        converted(tmp_path, files)
