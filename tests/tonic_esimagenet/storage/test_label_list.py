import pytest
from data_fixtures import SHARED, write_files

from tonic_esimagenet import DamagedFileError, ESImageNet

PLAIN = "class3/a.npy 3 190 254\nclass0/b.npz 0 254 169\n"


def opened(root, content):
    (root / "train").mkdir(exist_ok=True)
    return ESImageNet(write_files(root, {"trainlabel.txt": content}))


@pytest.mark.parametrize(
    "content",
    [
        PLAIN,
        PLAIN.rstrip(),
        PLAIN.replace("\n", "\r"),
        "\ufeff" + PLAIN.replace("\n", "\r\n").replace("/", "\\"),
        PLAIN.replace(" ", "\t") + "\t\t\t\n",
        PLAIN.replace(" ", ";").replace("\n", ";;\n;;;\n"),
        '"class3/a.npy","3","190","254"\n\n"class0/b.npz",0,254,169\n',
        '"class3/a.npy 3 190 254"\n"class0/b.npz 0 254 169"\n',
    ],
)
def test_a_list_saved_elsewhere_reads_the_same(tmp_path, content):
    dataset = opened(tmp_path, content)
    assert list(dataset.data) == [f"{tmp_path}/train/class{n}.npz" for n in ("3/a", "0/b")]
    assert dataset.targets.tolist() == [3, 0]
    assert [dataset.data.store.scaled_size(index) for index in (0, 1)] == [(190, 254), (254, 169)]


@pytest.mark.parametrize(
    "line",
    ["c 1 190", "c 1 190 254 5", "c x 190 254", "c 1000 190 254", "c 1 0 254", "c 1 190 255",
     "c 1.5 190 254", "c 4294967297 190 254"],
)  # fmt: skip
@pytest.mark.parametrize("before", [1, 30_000])
def test_a_bad_line_is_named_by_file_and_number(tmp_path, line, before):
    with pytest.raises(DamagedFileError, match=rf"trainlabel\.txt, line {2 * before + 2}: "):
        opened(tmp_path, PLAIN * before + f"\n{line}\n" + PLAIN)


@pytest.mark.parametrize(
    ("content", "cause"), [("", "empty"), ("\n \n", "empty"), (PLAIN.encode("utf-16"), "UTF-8")]
)
def test_an_unusable_list_is_named(tmp_path, content, cause):
    with pytest.raises(DamagedFileError, match=rf"trainlabel\.txt: .*{cause}"):
        opened(tmp_path, content)


@pytest.mark.skipif(not SHARED.exists(), reason="needs the release's list")
def test_the_real_list(tmp_path):
    dataset = opened(tmp_path, (SHARED / "vallabel.txt").read_bytes())
    assert (len(dataset), len(set(dataset.targets))) == (49_881, 1000)
