"""Converting and packing, each against its peer in the same run."""

import io
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np
from PIL import Image
from timing import best_times, class_folders, python, seconds

from tonic_esimagenet import ODG, ESImageNet, convert, pack
from tonic_esimagenet.pictures.files import find_pictures

Row = tuple[str, str, str]

UNUSUAL_PICTURES = 50

# A child's ru_maxrss starts at its parent's, so the peak is read from /proc.
_PEAK_OF_CONVERT = """
import re, sys, pathlib, tonic_esimagenet
tonic_esimagenet.convert(sys.argv[1], sys.argv[2], workers=1, progress=False)
print(re.search(r"VmHWM:\\s*(\\d+)", pathlib.Path("/proc/self/status").read_text())[1])
"""


def run(photos: Path) -> Iterator[Row]:
    """(work, figure, target) for each target."""
    pictures = [Path(path) for path in find_pictures(photos)]
    with tempfile.TemporaryDirectory() as temporary:
        scratch = Path(temporary)
        once = class_folders(scratch / "once", pictures, len(pictures), 1)
        many = class_folders(scratch / "many", pictures, 10 * len(pictures), 1000)
        yield from every_target(once, f"{len(pictures):,} photographs in 1 class")
        classes = min(10 * len(pictures), 1000)
        yield from every_target(many, f"{10 * len(pictures):,} photographs in {classes:,} classes")
        yield from two_cores(once, f"{len(pictures):,} photographs")
        yield from two_cores(many, f"{10 * len(pictures):,} photographs")
        if sys.platform == "linux":
            growth = _peak_memory(many) / _peak_memory(once)
            yield "convert, peak memory", f"{growth:.2f}× with ten times the files", "flat"
        yield from every_target(_drawn(scratch / "empty", _speck), "nearly empty samples")
        yield from every_target(_drawn(scratch / "dense", _noise), "very dense samples (noise)")


def every_target(source: Path, case: str) -> Iterator[Row]:
    converted, packed = (source.with_name(f"{source.name}-{kind}") for kind in ("npz", "packed"))
    paths = list(find_pictures(source))
    pillow, to_npz, to_packed = best_times(
        lambda: seconds(_decode_all, paths),
        lambda: _convert_seconds(source, converted),
        lambda: _convert_seconds(source, packed, packed=True),
    )
    yield f"convert, {case}", f"{to_npz / pillow:.2f}× Pillow's decoding", "≤ 2×"
    yield f"convert --packed, {case}", f"{to_packed / pillow:.2f}× Pillow's decoding", "≤ 2×"

    [again] = best_times(lambda: seconds(convert, source, converted, workers=1, progress=False))
    yield f"convert again, to check it, {case}", f"{again / pillow:.2f}× Pillow's decoding", ""

    shutil.rmtree(packed)
    pack(converted, packed, workers=1, progress=False)
    events, frames = ESImageNet(converted), ESImageNet(packed, output="frames")
    release = source.with_name(f"{source.name}-release")
    release.mkdir()
    # Copies of a picture are alike, so the slow peers are worked out once for each.
    peers: dict[bytes, tuple[bytes, int]] = {}
    frame_bytes = 0
    for index, name in enumerate(events.data):
        if (key := Path(name).read_bytes()) not in peers:
            authors_frames = frames[index][0][:, ::-1].swapaxes(0, 1).astype(np.int8, order="C")
            peers[key] = _savez(**events.stored(index)), len(_savez(arr_0=authors_frames))
        (release / f"{index}.npz").write_bytes(peers[key][0])
        frame_bytes += peers[key][1]
    npz_ratio = _bytes_in(converted / "train") / _bytes_in(release)
    yield f".npz size, {case}", f"{npz_ratio:.2f}× np.savez_compressed", "≤ 1.1×"
    packed_ratio = _bytes_in(packed) / frame_bytes
    yield f"packed size, {case}", f"{packed_ratio:.3f} of the frame format", "≤ 0.55, aim 0.45"

    order = np.random.default_rng(0).permutation(len(frames)).tolist()
    files = [str(release / f"{index}.npz") for index in order]
    peer, ours = best_times(
        lambda: seconds(_load_all, files), lambda: seconds(_read_all, frames, order)
    )
    yield f"packed sample → frames, {case}", f"{peer / ours:.1f}× np.load's speed", "≥ 3.3×"


def two_cores(source: Path, case: str) -> Iterator[Row]:
    folder = source.with_name(f"{source.name}-cores")
    one, two = best_times(
        lambda: _convert_seconds(source, folder),
        lambda: _convert_seconds(source, folder, workers=2),
    )
    yield f"convert on two cores, {case}", f"{one / two:.2f}× one core's speed", "≥ 1.8×"


def _convert_seconds(source: Path, folder: Path, packed: bool = False, workers: int = 1) -> float:
    """The whole call: listing, reading, converting and writing."""
    if folder.exists():  # moved, because deleting would leave the file system busy
        folder.rename(tempfile.mkdtemp(dir=folder.parent))
    return seconds(convert, source, folder, ODG(), packed=packed, workers=workers, progress=False)


def _decode_all(paths: Sequence[str]) -> None:
    for path in paths:
        with Image.open(path) as image:
            image.load()


def _load_all(paths: Sequence[str]) -> None:
    for path in paths:
        with np.load(path) as arrays:
            arrays["pos"], arrays["neg"]


def _read_all(dataset: ESImageNet, order: Sequence[int]) -> None:
    for index in order:
        dataset[index]


def _peak_memory(source: Path) -> int:
    return int(python("-c", _PEAK_OF_CONVERT, source, f"{source}-memory"))


def _savez(**arrays: np.ndarray) -> bytes:
    content = io.BytesIO()
    np.savez_compressed(content, **arrays)
    return content.getvalue()


def _bytes_in(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def _drawn(root: Path, draw: Callable[[np.random.Generator], np.ndarray]) -> Path:
    (root / "class0").mkdir(parents=True)
    generator = np.random.default_rng(0)
    for number in range(UNUSUAL_PICTURES):
        Image.fromarray(draw(generator)).save(root / "class0" / f"{number}.jpg", quality=90)
    return root


def _speck(generator: np.random.Generator) -> np.ndarray:
    """Just enough events for the release's rule."""
    pixels = np.full((375, 500, 3), 90, np.uint8)
    top, left = generator.integers(60, 250, 2)
    pixels[top : top + 70, left : left + 70] = 220
    return pixels


def _noise(generator: np.random.Generator) -> np.ndarray:
    return generator.integers(0, 256, (375, 500, 1), np.uint8).repeat(3, axis=2)
