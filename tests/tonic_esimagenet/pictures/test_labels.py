"""Each picture gets its own class, or the source is refused. Here a picture's grey is its name."""

import csv
import io

import pytest
from data_fixtures import SHARED, tar_bytes, write_files
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from tonic_esimagenet import PictureFolder, imagenet_ids, open_splits
from tonic_esimagenet.pictures.labels import picture_classes
from tonic_esimagenet.pictures.layouts import Source


def grey(level, kind="PNG"):
    content = io.BytesIO()
    Image.new("L", (4, 4), level).save(content, kind)
    return content.getvalue()


def write(root, files):
    return write_files(root, {n: grey(c) if isinstance(c, int) else c for n, c in files.items()})


def read(root, files):
    splits = open_splits(write(root, files), {})
    return {
        split: {image.getpixel((0, 0)): data.class_ids[label] for image, label in data.data}
        for split, data in splits.items()
    }


def left_out(root):
    splits = open_splits(root, {}).values()
    return {entry.source: entry.reason for data in splits for entry in data.data.left_out}


def pets(folder, first=1):
    return {f"{folder}/cat/1.png": first, f"{folder}/dog/1.png": first + 1}


def flat(folder, names="abcd", first=1):
    return {f"{folder}/{name}.png": level for level, name in enumerate(names, first)}


TRAIN = {"train": {1: "cat", 2: "dog"}}
BOTH = TRAIN | {"val": {3: "cat", 4: "dog"}}
AB, CD = "a.png,cat\nb.png,dog\n", "c.png,cat\nd.png,dog\n"
LAYOUTS = {
    "wrappers": (pets("x/y/train") | pets("x/y/val", 3) | {"x/README": ""}, BOTH),
    "wrapped splits": (
        pets("seg_train/seg_train") | pets("seg_test/seg_test", 3) | flat("seg_pred/seg_pred"),
        BOTH,
    ),
    "sets": (pets("training_set") | pets("test_set", 3), BOTH),
    "capitals": (pets("Training") | pets("Testing", 3), BOTH),
    "joined words": (pets("TrainSet") | pets("val2017", 3) | pets("test", 5), BOTH),
    "a common name": (pets("asl_train") | pets("asl_test", 3), BOTH),
    "a copy inside": (pets("train") | pets("val", 3) | pets("xray/train", 5), BOTH),
    "Food-101": (pets("images") | {"meta/train.txt": "cat/1\n"}, TRAIN),
    "an unlabelled test": (pets("train") | flat("test/unknown"), TRAIN),
    "classes like splits": (
        {"bullet_train/1.png": 1, "test_tube/1.png": 2, "valid/1.png": 3},
        {"train": {1: "bullet_train", 2: "test_tube", 3: "valid"}},
    ),
    "nested classes": ({"cat/day/1.png": 1, "dog/night/1.png": 2}, TRAIN),
    "one nested validation class": (
        pets("train") | {"val/cat/x/1.png": 3},
        TRAIN | {"val": {3: "cat"}},
    ),
    "runs": (
        pets(".") | {"a/.lock": "", "runs/b/checkpoint.pt": "", "runs/b/curves.png": 9},
        TRAIN,
    ),
    "a table": (flat("images", "ab") | {"labels.csv": "image,label\n" + AB}, TRAIN),
    "a table among the pictures": (flat(".", "ab") | {"x.csv": AB}, TRAIN),
    "a table without extensions": (flat("x", "ab") | {"x.csv": "id,breed\na,cat\nb,dog"}, TRAIN),
    "a table with row numbers": (flat("x", "10") | {"x.csv": ",id,kind\n0,1,cat\n1,0,dog"}, TRAIN),
    "a table for parts": (flat("images_1", "a") | flat("images_2", "b", 2) | {"x.csv": AB}, TRAIN),
    "a table for each split": (flat("images") | {"train.csv": AB, "test.csv": CD}, BOTH),
    "a list for each split": (flat(".") | {"train.txt": AB.replace(",", " "), "val.txt": CD}, BOTH),
    "a column of splits": (
        flat("all")
        | {
            "x.csv": "Split;File name;Class\ntrain;a.png;cat\ntrain;b.png;dog\n"
            "Test;c.png;cat\nTest;d.png;dog"
        },
        BOTH,
    ),
    "a table in each split": (
        flat("train", "ab")
        | flat("val", "ba", 3)
        | {"train/metadata.csv": AB, "val/metadata.csv": "b.png,cat\na.png,dog"},
        BOTH,
    ),
    "one table with folders": (
        flat("train", "ab")
        | flat("val", "ba", 3)
        | {"x.csv": "train/a.png,cat\ntrain/b.png,dog\nval\\b.png,cat\nval\\a.png,dog"},
        BOTH,
    ),
    "a competition": (
        flat("train", "ab")
        | flat("test", "abcd", 3)
        | {"labels.csv": AB, "test.csv": "id\nc.png\nd.png", "sample_submission.csv": CD},
        TRAIN,
    ),
    "a table for the test folder": (pets("Train") | flat("Test", "cd", 3) | {"Test.csv": CD}, BOTH),
    "a table about something else": (
        pets(".") | {"x.csv": "file,owner\ncat/1.png,me", "y.csv": b"\xff"},
        TRAIN,
    ),
    "pictures' numbers beside rows' numbers": (
        flat("x", "21") | {"x.csv": "id,photo,label\n1,2,cat\n2,1,dog"},
        TRAIN,
    ),
    "numbers that lost their zeros": (
        flat("x", ["00", "01"]) | {"x.csv": "id,label\n0,cat\n1,dog"},
        TRAIN,
    ),
    "a mask beside a picture": (
        {"x/a.bmp": grey(1, "BMP"), "x/a.png": 9, "x/b.png": 2, "x.csv": "a.bmp,cat\nb.png,dog"},
        TRAIN,
    ),
    "splits under any head": (
        flat("x") | {"x.csv": "TRAIN,a.png,cat\nTRAIN,b.png,dog\nTEST,c.png,cat\nTEST,d.png,dog"},
        BOTH,
    ),
    "an unknown split first": (
        flat("x", "abc") | {"x.csv": "f,label,split\nc,cat,dev\na,cat,train\nb,dog,train"},
        TRAIN,
    ),
    "a table of an unknown split": (flat("x") | {"train.csv": AB, "dev.csv": CD}, TRAIN),
    "parts": (flat("part1", "a") | flat("part2", "b", 2) | {"x.csv": AB}, TRAIN),
    "words without a gap": (pets("myTrain") | pets("myTest", 3), BOTH),
    "numbers that training states": (
        pets("train")
        | flat("val", "cd", 3)
        | {"train.txt": "cat/1.png 1\ndog/1.png 0", "val.txt": "c.png 1\nd.png 0"},
        BOTH,
    ),
    "tables without a gap": (flat("x") | {"trainLabels.csv": AB, "testLabels.csv": CD}, BOTH),
    "a list of the classes": (
        flat("0", "01") | flat("1", "0", 3) | {"labels.txt": "0 cat\n1 dog"},
        {"train": {1: "0", 2: "0", 3: "1"}},
    ),
    "numbered folders in numbered classes": (
        {f"train/{a}/{b}/x.png": a + 2 * b for a in (0, 1) for b in (0, 1)},
        {"train": {0: "0", 1: "1", 2: "0", 3: "1"}},
    ),
    "a title": (flat("x", "ab") | {"x.csv": "My pets,\n\n" + AB}, TRAIN),
    "classes like containers": (
        {"fake_images/a.png": 1, "real_images/b.png": 2, "x.csv": AB},
        {"train": {1: "fake_images", 2: "real_images"}},
    ),
    "a preview in a wrapper": (pets("x/train") | {"x/preview.png": 9}, TRAIN),
    "class tars": (
        {f"x/{n}.tar": tar_bytes({"1.png": grey(g)}) for g, n in TRAIN["train"].items()},
        TRAIN,
    ),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts(tmp_path, layout):
    files, expected = LAYOUTS[layout]
    assert read(tmp_path, files) == expected
    assert PictureFolder(tmp_path).class_ids == sorted(set(expected["train"].values()))


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        (pets("learn") | pets("holdout"), "holdout, learn, each with cat, dog"),
        (pets("trn") | flat("trn/fox") | pets("tst"), "trn, tst, each with cat, dog"),
        (pets(".") | pets("pets"), "pets looks like a whole dataset"),
        (pets("data") | flat("samples"), "data looks like a whole dataset"),
        (flat("train/train"), "have no classes"),
        (flat("images") | {"labels.xlsx": "PK"}, "images, which look like parts"),
        (flat("x", "ab") | flat("y", "cd") | {"labels.csv": AB + CD}, "move the table"),
        (flat("x", "12") | {"x.csv": "id,no,label\n1,2,cat\n2,1,dog"}, "may each number"),
        (flat("x") | {"x.csv": "f,label,is_valid\na,cat,False\nb,dog,True"}, "'is_valid' may"),
        (flat("x") | {"x.csv": "f,label,split\na,cat,0\nb,dog,1"}, "'split' may hold"),
        (flat("x") | {"x/a.bmp": 9, "x.csv": "a,cat\nb,dog"}, "x/a.bmp or x/a.png"),
        (pets("train") | pets("train/more"), "more looks like a whole dataset"),
        (pets("train/part1") | pets("train/part2"), "part1 looks like a whole dataset"),
        (flat(".", "ab") | flat("x", "c") | flat("y", "d") | {"labels.csv": AB}, "move the table"),
        (flat("x") | {"x.csv": "a.png,cat\nb.png,#REF!"}, "line 2: expected a name and a class"),
        (flat("x") | {"x.csv": "a.png,1\nb.png,01"}, "spells"),
        (flat("x") | {"x.csv": "a.png,big cat\nb.png,big\xa0cat".encode()}, "spells"),
        (pets("a/train") | pets("b/train"), "a has train"),
        (pets("train_1") | pets("train_2"), "both train_1 and train_2"),
        (flat("images") | flat("masks"), "images, masks, which look like parts"),
        (flat("x", "ab") | flat("y", "cd") | {"x.csv": "file,label\n" + AB + CD}, "move the table"),
        (flat("x") | {"x.csv": "file,cat,dog\na.png,1,0"}, r"x\.csv: no column is plainly"),
        (
            flat("x") | {"x.csv": "a.png,cat\nb.png,\n"},
            r"x\.csv, line 2: expected a name and a class",
        ),
        (flat("x") | {"x.csv": "a.png,cat\nb.png,NA\n"}, "line 2: expected a name and a class"),
        (flat("x") | {"x.csv": "a.png,0.25\n"}, "line 1: expected a name and a class"),
        (flat("x") | {"x.csv": "a.png,cat\nb.png,Cat\n"}, "spells"),
        (flat("x") | {"x.csv": 'a.png,"cat\nb.png,dog\n'}, "quote"),
        (flat("x") | {"x.csv": "file,label\na.png,cat, small\n"}, "line 2: more cells"),
        (flat("x") | {"train.csv": AB + CD, "val.csv": CD}, "both for train and for val"),
        (
            flat("train", "ab") | flat("val", "ab") | {"x.csv": AB},
            "may be train/a.png or val/a.png",
        ),
        (flat("train", "ab") | flat("val", "cde") | {"x.csv": AB + CD}, "no line for val/e"),
        (
            pets("train") | flat("val", "cd") | {"val.txt": "c.png cat\nd.png dog food"},
            "'dog food'",
        ),
        (
            pets("train") | flat("val", "cd") | {"val.txt": "c.png\tcat\t0\t3\nd.png\t\t1\t3"},
            "line 2",
        ),
        (
            pets("train") | flat("val", "cd") | {"val.txt": "c.png cat 0 0 3 3\nd.png  1 1 3 3"},
            "line 2",
        ),
        (
            pets("train") | flat("val", ["2", "10"]) | {"val.txt": "cat\ndog"},
            "2.png may come before or after",
        ),
        (flat("images") | {"labels.csv": "file,label\n"}, "images, which look like parts"),
        ({"photos.zip": "PK"}, r"1 \.zip; unpack it first"),
        ({"cat/1.heic": "0", "cat/2.HEIC": "0"}, r"\.heic"),
        ({"cat/1.mp4": "0"}, r"1 \.mp4; expected class folders"),
    ],
)
def test_what_is_unclear_is_refused(tmp_path, files, cause):
    with pytest.raises((ValueError, FileNotFoundError), match=cause):
        read(tmp_path, files)


@pytest.mark.parametrize("link", ["train/fox", "train/cat/more", "train/cat/2.png", "val"])
def test_a_link_to_nothing_is_refused(tmp_path, link):
    (write(tmp_path, pets("train")) / link).symlink_to("unmounted")
    with pytest.raises(FileNotFoundError, match=f"{link} is a link to nothing"):
        open_splits(tmp_path, {})


def test_what_is_left_out_is_named_once_and_odd_classes_stay_in_sight(tmp_path):
    others = {
        "train/fox/1.heic": "0",
        "val/dogs/1.png": 9,
        "val/cat/notes.txt": "0",
        "train/run/.lock": "",
    }
    write(tmp_path, pets("train") | pets("val") | pets("Testing") | others)
    assert left_out(tmp_path) == {
        "Testing": "a folder beside the splits",
        "train/run": "a training run",
        "train/fox/1.heic": "Pillow cannot read .heic files",
        "val/cat/notes.txt": "not named as a picture",
    }
    assert not open_splits(tmp_path, {})["val"].data.left_out[1:]
    assert PictureFolder(tmp_path).class_ids == ["cat", "dog", "dogs", "fox"]


def test_a_test_folder_with_unclear_labels_and_pictures_above_are_left_out(tmp_path):
    files = {"x/train/1/a.png": 1, "x/train/2/a.png": 2, "x/train/10/a.png": 3, "top.png": 4}
    write(tmp_path, files | flat("x/test", "ab") | {"x/test.csv": "a.png,1\nb.png,2"})
    reasons = left_out(tmp_path)
    assert reasons.keys() == {"top.png", "x/test"}
    assert "or their positions" in reasons["x/test"]


def test_a_training_table_tells_that_numbers_are_the_folders_names(tmp_path):
    files = {f"Train/{n}/a.png": n for n in (0, 1, 2, 10)} | flat("Test", "ab")
    files["Train.csv"] = "ClassId,Path\n" + "".join(f"{n},Train/{n}/a.png\n" for n in (0, 1, 2, 10))
    files["Test.csv"] = "ClassId,Path\n2,Test/a.png\n1,Test/b.png"
    assert read(tmp_path, files)["val"] == {1: "2", 2: "1"}


def test_a_label_is_not_taken_for_a_pictures_number(tmp_path):
    files = flat("x", "012") | {"x.csv": "label,no\n0,2\n1,1\n1,0"}
    assert read(tmp_path, files) == {"train": {3: "0", 2: "1", 1: "1"}}


def test_a_table_and_pictures_that_differ_are_reported(tmp_path):
    write(tmp_path, flat("x", "abc") | {"x.csv": AB + "z.png,cat"})
    assert left_out(tmp_path).keys() == {"x/c.png", "z.png"}


@pytest.mark.parametrize(
    "form",
    [
        "{},{}\n",
        '"{}","{}"\r\n',
        "{}\t{}\t0\t0\t9\t9\n",
        "{}; {};;\n\n",
        "{} {}\n",
        "{} {} 0 0 9 9\n",
    ],
)
def test_names_and_classes_keep_their_spaces(tmp_path, form):
    classes = ["Apple", "Apple Red", "Apple Red 1", "Pêche"]
    files = {f"train/{name}/1.png": 9 for name in classes} | flat(
        "val", [f"my {n}" for n in range(4)], 0
    )
    lines = "".join(form.format(f"my {n}.png", name) for n, name in enumerate(classes))
    assert read(tmp_path, files | {"val.txt": lines})["val"] == dict(enumerate(classes))


@pytest.mark.parametrize("name", ["{}", "img_{}", "img_{:03}"])
@pytest.mark.parametrize("first", [0, 1])
def test_a_class_a_line_follows_the_pictures_numbers(tmp_path, name, first):
    truth = {n: "cat" if n < 7 else "dog" for n in range(first, 12)}
    files = pets("train") | {f"val/{name.format(n)}.png": n for n in truth}
    assert read(tmp_path, files | {"val.txt": "\n".join(truth.values())})["val"] == truth


def test_a_tables_numbers_are_its_classes_in_their_order(tmp_path):
    rows = [f"{n}.png,{n}.0\n" for n in range(1, 13)]
    files = flat("x", map(str, range(1, 14))) | {"train.csv": "".join(rows), "val.csv": "13.png,2"}
    assert read(tmp_path, files) == {"train": {n: str(n) for n in range(1, 13)}, "val": {13: "2"}}
    assert PictureFolder(tmp_path).targets.tolist() == list(range(12))


@settings(max_examples=40, derandomize=True, deadline=None, database=None)
@given(
    st.lists(
        st.from_regex(r'[a-z][a-z ,;"]{0,6}[xyz]', fullmatch=True),
        min_size=4,
        max_size=4,
        unique_by=lambda name: tuple(name.split()),
    ),
    st.sampled_from(",;\t"),
    st.booleans(),
)
def test_whatever_a_csv_writer_writes_is_read(tmp_path_factory, classes, mark, headed):
    text = io.StringIO()
    rows = [(f"{name}.png", label) for name, label in zip("abcd", classes, strict=True)]
    csv.writer(text, delimiter=mark).writerows([("file", "label")] * headed + rows)
    files = flat("x") | {"x.csv": text.getvalue()}
    assert read(tmp_path_factory.mktemp("csv"), files) == {"train": dict(enumerate(classes, 1))}


def test_a_source_is_listed_once(tmp_path, monkeypatch):
    made, build = [], Source.__init__
    monkeypatch.setattr(Source, "__init__", lambda *arguments: made.append(build(*arguments)))
    assert (read(tmp_path, pets("train") | pets("val", 3)), len(made)) == (BOTH, 1)


@pytest.mark.skipif(not SHARED.exists(), reason="needs the release's list")
def test_the_releases_list_labels_imagenets_pictures():
    names = [f"ILSVRC2012_val_{n:08}.JPEG" for n in (1, 2, 3, 40551)]
    labels = map(imagenet_ids().index, picture_classes(SHARED / "vallabel.txt", names, []))
    assert list(labels) == [65, 970, 230, 349]
