"""The same job again, after its source changed or its result was damaged."""

import shutil
from itertools import product

import pyarrow as pa
import pytest
from data_fixtures import QUIETLY, picture_bytes, tree, write_files
from hypothesis import given, settings
from hypothesis import strategies as st
from pyarrow import parquet

from tonic_esimagenet import ODG, convert, pack, verify
from tonic_esimagenet.prepare import chunks, job
from tonic_esimagenet.storage import packed_writer

NAMES = [f"{'train' if n < 112 else 'val'}/{'ab'[n >= 50]}/{n:03}.bmp" for n in range(120)]
LATE = NAMES[110]  # bitmaps keep their size, and the listing's digest does not read this one
KINDS = pytest.mark.parametrize("kind", ["convert", "convert --packed", "pack"])


@pytest.fixture(autouse=True)
def small_shards(monkeypatch):
    monkeypatch.setattr(packed_writer, "CHUNKS_PER_SHARD", 4)


class Job:
    def __init__(self, folder, kind):
        self.folder, self.kind = folder, kind
        self.change({name: picture_bytes(seed, "BMP") for seed, name in enumerate(NAMES)})

    def change(self, files):
        write_files(self.folder / "pictures", files)
        if self.kind == "pack":
            shutil.rmtree(self.folder / "events", ignore_errors=True)
            convert(self.folder / "pictures", self.folder / "events", ODG(16), **QUIETLY)

    def run(self, name="out"):
        if self.kind == "pack":
            return pack(self.folder / "events", self.folder / name, **QUIETLY)
        packed = self.kind.endswith("--packed")
        return convert(
            self.folder / "pictures", self.folder / name, ODG(16), packed=packed, **QUIETLY
        )

    def stop_before(self, step):
        with pytest.MonkeyPatch.context() as patch, pytest.raises(ZeroDivisionError):
            patch.setattr(job, step, lambda *_: 1 / 0)
            self.run()

    def equals_a_fresh_run(self):
        self.run("fresh")
        return tree(self.folder / "out") == tree(self.folder / "fresh")


def zero(path):
    path.write_bytes(bytes(path.stat().st_size))


def stamps(folder):
    return {path: path.stat().st_mtime_ns for path in [folder, *folder.rglob("*")]}


@KINDS
def test_a_finished_job_notices_any_change_and_keeps_what_it_has(tmp_path, kind):
    assert not chunks.is_probed(NAMES.index(LATE))
    work = Job(tmp_path, kind)
    first, before = work.run(), stamps(tmp_path / "out")
    assert work.run() == first
    work.change({LATE: picture_bytes(999, "BMP")})
    with pytest.raises(FileExistsError, match="it has changed"):
        work.run()
    assert stamps(tmp_path / "out") == before


@pytest.mark.parametrize("step", ["_finish", "write_manifest"])
@pytest.mark.parametrize(
    ("kind", "is_readable"),
    [("pack", True), *product(["convert", "convert --packed"], [True, False])],
)
def test_a_resumed_job_makes_what_changed_again(tmp_path, kind, step, is_readable):
    work = Job(tmp_path, kind)
    work.stop_before(step)
    content = picture_bytes(999, "BMP")
    work.change({LATE: content if is_readable else bytes(len(content))})
    work.run()
    assert work.equals_a_fresh_run()


@KINDS
@pytest.mark.parametrize("step", ["_finish", "write_manifest"])
def test_a_power_cut_leaves_no_trace(tmp_path, kind, step):
    work = Job(tmp_path, kind)
    work.stop_before(step)
    files = [path for path in (tmp_path / "out").rglob("*.*") if path.is_file()]
    for path in sorted(files)[::3]:
        if path.name != "es-imagenet.json":
            zero(path)
    work.run()
    assert work.equals_a_fresh_run()


@KINDS
def test_a_finished_job_repairs_any_damage(tmp_path, kind):
    work, out = Job(tmp_path, kind), tmp_path / "out"
    work.run()
    whole = tree(out)
    names = sorted(whole.keys() - {"es-imagenet.json"})
    harms = [
        zero,
        lambda path: path.unlink(),
        lambda path: path.write_bytes(path.read_bytes()[:99]),
    ]
    harmed = st.sampled_from(names) | st.sampled_from([n for n in names if "/" not in n])

    @settings(max_examples=12, database=None)
    @given(st.dictionaries(harmed, st.sampled_from(harms), min_size=1, max_size=3))
    def check(damage):
        for name, harm in damage.items():
            harm(out / name)
        work.run()
        assert tree(out) == whole

    check()


@KINDS
def test_only_the_bad_chunk_is_made_again(tmp_path, kind):
    work, out = Job(tmp_path, kind), tmp_path / "out"
    work.run()
    path = out / ("train/class0/000.npz" if kind == "convert" else "train-00000.arrow")
    content = bytearray(path.read_bytes())
    content[len(content) // 3] ^= 1
    path.write_bytes(content)
    before = stamps(out)
    assert not verify(out, **QUIETLY).ok
    assert work.run().repaired == chunks.FIRST_CHUNK
    touched = {file for file, _ in stamps(out).items() - before.items()}
    assert {f for f in touched if f.suffix == ".npz" or "-0" in f.name} == {path}
    assert work.equals_a_fresh_run()


def test_a_skipped_picture_is_told_from_one_of_the_same_name(tmp_path):
    contents = [picture_bytes(0), b"no picture", picture_bytes(1)]
    rows = [{"image": {"bytes": content, "path": "a.png"}, "label": 0} for content in contents]
    (tmp_path / "in").mkdir()
    parquet.write_table(pa.Table.from_pylist(rows), tmp_path / "in/train-00000-of-00001.parquet")
    first, again = (convert(tmp_path / "in", tmp_path / "out", **QUIETLY) for _ in range(2))
    assert (first.samples, again.repaired) == ({"train": 2}, 0)


def test_an_edited_list_is_repaired(tmp_path):
    work = Job(tmp_path, "convert")
    work.run()
    path = tmp_path / "out/vallabel.txt"
    name, label, height, rest = path.read_text().split(" ", 3)
    path.write_text(f"{name} {label} {int(height) + 1} {rest}")
    work.run()
    assert work.equals_a_fresh_run()
