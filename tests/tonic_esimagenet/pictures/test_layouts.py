"""ImageNet, in each of the forms that people hold it in, gives the same dataset."""

import io

import numpy as np
import pytest
from data_fixtures import QUIETLY, picture_bytes, tar_bytes, tree, write_files, write_pictures
from scipy.io import savemat

from tonic_esimagenet import DamagedFileError, ESImageNet, convert, open_splits

IDS = ["n01440764", "n01443537", "n01484850"]
DEVKIT_IDS = [3, 1, 2]  # the devkit numbers the classes in an order of its own
VAL_LABELS = [2, 0, 1, 0]
TRAIN = {
    id_: {f"{id_}_{n}.JPEG": picture_bytes(10 * label + n) for n in (7, 10)}
    for label, id_ in enumerate(IDS)
}
VAL = {f"ILSVRC2012_val_{n:08}.JPEG": picture_bytes(50 + n) for n in (1, 2, 3, 4)}
LABELLED = list(zip(VAL, VAL_LABELS, strict=True))
GROUND_TRUTH = "".join(f"{DEVKIT_IDS[label]}\n" for label in VAL_LABELS).encode()
GROUND_TRUTH_NAME = "ILSVRC2012_validation_ground_truth.txt"


def under(folder, files):
    return {f"{folder}/{name}": content for name, content in files.items()}


def devkit():
    meta = io.BytesIO()
    dtype = [("ILSVRC2012_ID", object), ("WNID", object)]
    savemat(meta, {"synsets": np.array(list(zip(DEVKIT_IDS, IDS, strict=True)), dtype)})
    files = {"meta.mat": meta.getvalue(), GROUND_TRUTH_NAME: GROUND_TRUTH}
    return under("ILSVRC2012_devkit_t12/data", files)


CLASS_TARS = {f"{id_}.tar": tar_bytes(TRAIN[id_]) for id_ in reversed(IDS)}
TRAIN_FILES = {f"train/{id_}/{name}": data for id_ in IDS for name, data in TRAIN[id_].items()}
FLAT = TRAIN_FILES | under("val", VAL)
OFFICIAL = {
    "ILSVRC2012_img_train.tar": tar_bytes(CLASS_TARS),
    "ILSVRC2012_img_val.tar": tar_bytes(dict(reversed(VAL.items()))),
    "ILSVRC2012_devkit_t12.tar.gz": tar_bytes(devkit(), "w:gz"),
}
KAGGLE = under("ILSVRC/Data/CLS-LOC", FLAT | {"test/x.JPEG": picture_bytes(0)}) | {
    "LOC_val_solution.csv": "ImageId,PredictionString\n"
    + "".join(f"{n[:-5]},{IDS[label]} 1 2 3 4 {IDS[label]} 5 6 7 8 \n" for n, label in LABELLED)
}
SYNSET_LINES = "".join(f"{IDS[label]}\r\n" for label in VAL_LABELS)
FORMS = {
    "official tars": (OFFICIAL, ""),
    "class tars": (under("train", CLASS_TARS) | under("val", VAL) | devkit(), ""),
    "Kaggle": (KAGGLE, ""),
    "inside Kaggle": (KAGGLE, "ILSVRC/Data/CLS-LOC"),
    "positions": (FLAT | {"val.txt": "".join(f"{n} {label}\n" for n, label in LABELLED)}, ""),
    "WordNet ids": (FLAT | {"imagenet_2012_validation_synset_labels.txt": SYNSET_LINES}, ""),
    "unpacked beside the tars": (OFFICIAL | FLAT, ""),
}


def converted(folder, files, inside="", **options):
    convert(write_files(folder / "in", files) / inside, folder / "out", **options, **QUIETLY)
    return folder / "out"


def content(folder):
    return {name: digest for name, digest in tree(folder).items() if name != "es-imagenet.json"}


@pytest.fixture(scope="module")
def expected(tmp_path_factory):
    sorted_val = {f"val/{IDS[label]}/{name}": VAL[name] for name, label in LABELLED}
    return content(converted(tmp_path_factory.mktemp("folders"), TRAIN_FILES | sorted_val))


@pytest.mark.parametrize("form", FORMS)
def test_form_gives_what_class_folders_give(tmp_path, expected, form):
    out = converted(tmp_path, *FORMS[form])
    assert content(out) == expected
    assert ESImageNet(out, train=False).classes == ["tench", "goldfish", "great white shark"]


@pytest.mark.parametrize("split", ["train", "val"])
def test_one_tar_alone(tmp_path, expected, split):
    out = converted(tmp_path, OFFICIAL, f"ILSVRC2012_img_{split}.tar")
    assert content(out) == {name: sum_ for name, sum_ in expected.items() if name.startswith(split)}


def test_part_of_the_validation_set_keeps_its_labels(tmp_path):
    labels = write_files(tmp_path, {"labels.txt": SYNSET_LINES}) / "labels.txt"
    dataset = ESImageNet(converted(tmp_path, dict([*VAL.items()][2:]), val_labels=labels), False)
    found = {
        n[-5]: dataset.class_ids[t] for n, t in zip(dataset.data, dataset.targets, strict=True)
    }
    assert found == {"3": IDS[1], "4": IDS[0]}


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ({}, "have no classes.*--val-labels"),
        ({GROUND_TRUTH_NAME: GROUND_TRUTH}, r"bare numbers.*meta\.mat"),
        ({"val.txt": "ILSVRC2012_val_00000001.JPEG 490"}, "line 1: 490 is the devkit's"),
        ({"val.txt": "a.JPEG 0\n\nb.JPEG 3"}, r"val\.txt, line 3: .* from 0 to 2"),
        ({"val.txt": "a.JPEG 0\na.JPEG 1"}, "line 2: a second class"),
        ({"val.txt": "ILSVRC2012_val_00000001.JPEG 0"}, "no line for ILSVRC2012_val_00000002"),
        ({"val.txt": SYNSET_LINES[:22]}, "2 lines do not fit the 4 pictures"),
        ({"val.txt": ""}, "empty"),
        ({"ILSVRC2012_devkit_t12.tar.gz": b"<html>"}, "not ImageNet's devkit"),
    ],
)
def test_labels_are_never_guessed(tmp_path, labels, message):
    with pytest.raises((ValueError, FileNotFoundError), match=message):
        converted(tmp_path, FLAT | labels)


@pytest.mark.parametrize("length", [0, 700, 512 + 10240, 15_000])
def test_a_cut_off_tar_is_refused_even_between_members(tmp_path, length):
    name = "ILSVRC2012_img_train.tar"
    with pytest.raises(DamagedFileError, match=f"{name}: cut off"):
        converted(tmp_path, {name: OFFICIAL[name][:length]})


def labelled(root):
    folders = open_splits(root, {}).values()
    return [[folder.class_ids[label] for label in folder.targets] for folder in folders]


@pytest.mark.parametrize(
    ("names", "labels", "expected"),
    [
        (["bus/1.png", "train/1.png"], {}, [["bus", "train"]]),
        (["train/a/1.png", "test/1.png"], {}, [["a"]]),
        (["Training/a/1.png", "test/a/1.png"], {}, [["a"], ["a"]]),
        (
            ["train/a/1.png", "train/b/1.png", "val/images/my pic.png"],
            {"val/val_annotations.txt": "my pic.png\tb\t0\t0\t9\t9\n"},
            [["a", "b"], ["b"]],
        ),
        (
            ["train/1/1.png", "train/2/1.png", "valid/x.png", "valid/y.png"],
            {"val.txt": "x.png 0\ny.png 1\n"},
            [["1", "2"], ["1", "2"]],
        ),
    ],
)
def test_common_layouts_keep_their_labels(tmp_path, names, labels, expected):
    assert labelled(write_files(write_pictures(tmp_path, names), labels)) == expected


@pytest.mark.parametrize(
    ("names", "labels", "cause"),
    [
        (["train/Cat/1.png", "val/cat/1.png"], {}, "training spells 'Cat'"),
        (["train/a/1.png", "val/images/1.png"], {}, "none of the training classes"),
        (
            ["train/1/1.png", "train/2/1.png", "val/x.png"],
            {"val.txt": "x.png 1"},
            "or their positions",
        ),
    ],
)
def test_doubtful_validation_labels_are_refused(tmp_path, names, labels, cause):
    with pytest.raises(ValueError, match=cause):
        labelled(write_files(write_pictures(tmp_path, names), labels))


def test_a_folder_beside_the_splits_is_listed_and_a_shortened_list_refused(tmp_path):
    source = write_pictures(tmp_path / "s", ["train/a/1.png", "train/a/2.png", "eval/a/1.png"])
    made = convert(source, tmp_path / "d", **QUIETLY)
    assert [entry.source for entry in made.skipped] == ["eval"]
    labels = tmp_path / "d" / "trainlabel.txt"
    labels.write_text(labels.read_text().splitlines()[0])
    with pytest.raises(ValueError, match=r"trainlabel\.txt: the list has 1 samples"):
        ESImageNet(tmp_path / "d")
