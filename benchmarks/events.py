"""Pictures and stored samples to events and frames, on one core."""

import io
import multiprocessing
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import tonic
import torch
from PIL import Image
from timing import best_times, each, memory, seconds
from torch.utils.data import DataLoader

from tonic_esimagenet import (
    ODG,
    EdgeIntegral,
    ESImageNet,
    ODGDataset,
    RandomResizedCrop,
    ToStepFrames,
)
from tonic_esimagenet.pictures.files import find_pictures

sys.path.append(str(Path(__file__).parents[1] / "tests"))
import reference

RELEASE_SAMPLES = 1_257_035
to_events, to_frames = ODG(), ODG(output="frames")


def row(work, peer_name, peer, ours, target=""):
    theirs, own = best_times(peer, ours, rounds=5)
    return work, f"{theirs / own:.1f}× {peer_name} ({own * 1e6:,.0f} µs)", target


def jpeg(pixels):
    content = io.BytesIO()
    Image.fromarray(pixels).save(content, "JPEG", quality=90)
    return content.getvalue()


def from_pictures(case, files, odg=to_frames, targets=("", "", "")):
    pictures = [reference.read_rgb(io.BytesIO(file)) for file in files]
    if odg is to_frames:
        peer = each(reference.stored_events, pictures)
        yield row(
            f"decoded → events, {case}",
            "the reference",
            peer,
            each(to_events, pictures),
            targets[0],
        )
        yield row(
            f"decoded → frames, {case}", "the reference", peer, each(odg, pictures), targets[1]
        )
    decoding, ours = best_times(
        each(lambda file: Image.open(io.BytesIO(file)).load(), files),
        each(lambda file: odg(Image.open(io.BytesIO(file))), files),
        rounds=5,
    )
    figure = f"{ours / decoding:.2f} of Pillow's decoding time ({ours * 1e6:,.0f} µs)"
    yield f"JPEG → frames, {case}", figure, targets[2]


def with_crops(files):
    class Pictures:
        def __getitem__(self, index):
            return Image.open(io.BytesIO(files[index])), 0

    datasets = (
        ODGDataset(Pictures(), to_frames, image_transform=crop)
        for crop in (None, RandomResizedCrop(mirror=True))
    )
    timings = (each(dataset.__getitem__, range(len(files))) for dataset in datasets)
    plain, cropped = best_times(*timings, rounds=15)
    figure = f"{cropped / plain:.2f} of the time without ({cropped * 1e6:,.0f} µs)"
    return "JPEG → random resized crop → frames", figure, "≤ 1.1"


def from_samples(case, pictures, folder, targets=("", "", "")):
    events = [to_events(picture) for picture in pictures]
    peer = each(tonic.transforms.ToFrame((224, 224, 2), n_time_bins=8), events)
    yield row(f"events → frames, {case}", "ToFrame", peer, each(ToStepFrames(), events), targets[0])
    write_release(folder, pictures)
    for output, target in zip(("frames", "events"), targets[1:], strict=True):
        dataset = ESImageNet(folder, output=output)
        peer, ours = (
            each(load_both, list(dataset.data)),
            each(dataset.__getitem__, range(len(dataset))),
        )
        yield row(f"release file → {output}, {case}", "np.load", peer, ours, target)


def write_release(folder, pictures):
    (folder / "train").mkdir(parents=True)
    with (folder / "trainlabel.txt").open("w") as labels:
        for number, picture in enumerate(pictures):
            pos, neg, height, width = reference.stored_events(picture)
            np.savez_compressed(folder / "train" / f"{number}.npz", pos=pos, neg=neg)
            labels.write(f"{number}.npy 0 {height} {width}\n")


def load_both(path):
    with np.load(path) as arrays:
        return arrays["pos"], arrays["neg"]


class PlainDataset:
    """The release read with `np.load` and framed with NumPy."""

    def __init__(self, dataset):
        self.samples = [
            (name, dataset.data.store.scaled_size(i)) for i, name in enumerate(dataset.data)
        ]

    def __len__(self):
        return len(self.samples)

    def __getitem__(self, index):
        name, size = self.samples[index]
        return reference.frames(*load_both(name), *size), 0


def loaders(folder):
    ours = ESImageNet(folder, output="frames")
    for workers in (0, 2):

        def epoch(dataset, workers=workers):
            loader = DataLoader(
                dataset, 16, sampler=list(range(len(dataset))) * 10, num_workers=workers
            )
            return lambda: seconds(lambda: sum(1 for _ in loader)) / (10 * len(dataset))

        yield row(
            f"DataLoader, {workers} workers",
            "np.load and NumPy",
            epoch(PlainDataset(ours)),
            epoch(ours),
        )


def open_list(folder):
    """In a new process: seconds and bytes to open the list, and a worker's growth as it reads."""
    before, opened = memory("VmRSS"), []
    time = seconds(lambda: opened.append(ESImageNet(folder)))
    peak = memory("VmHWM") - before

    def growth(_batch):
        start = memory("Private_Dirty", "smaps_rollup")
        for index in range(RELEASE_SAMPLES):
            opened[0].data[index], opened[0].targets[index]
        return memory("Private_Dirty", "smaps_rollup") - start

    (grown,) = DataLoader([0], num_workers=1, collate_fn=growth, multiprocessing_context="fork")
    return time, peak, grown


def long_list(folder):
    (folder / "train").mkdir(parents=True)
    lines = (
        f"class{n // 1258}/class{n // 1258}_{n % 1258}.npy {n // 1258} 190 254\n"
        for n in range(RELEASE_SAMPLES)
    )
    (folder / "trainlabel.txt").write_text("".join(lines))
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        time, peak, grown = pool.submit(open_list, folder).result()
    figure = f"{time:.2f} s, {peak / 1e6:.0f} MB; a worker grows by {grown / 1e6:.1f} MB"
    yield f"opening a list of {RELEASE_SAMPLES:,}", figure, "< 2 s, < 150 MB, no growth"


def run(photos):
    files = [Path(path).read_bytes() for path in find_pictures(photos)]
    pictures, rng = (
        [reference.read_rgb(io.BytesIO(file)) for file in files],
        np.random.default_rng(0),
    )
    yield from from_pictures("photographs", files, targets=("≥ 10×", "≥ 20×", "≤ 1.25"))
    yield with_crops(files)
    large = [jpeg(np.asarray(Image.fromarray(p).resize((4000, 3000)))) for p in pictures[:3]]
    yield from from_pictures("12 megapixels", large)
    yield from from_pictures(
        "photographs, size 1280×720", files[:20], ODG((1280, 720), output="frames")
    )
    digits = [jpeg(np.asarray(Image.fromarray(p).convert("L").resize((28, 28)))) for p in pictures]
    yield from from_pictures("28×28, size 28", digits, ODG(28, output="frames"))
    peer = each(reference.stored_events, pictures)
    tensors = [torch.tensor(p).permute(2, 0, 1).contiguous() / 255 for p in pictures]
    yield row("float tensor → frames, photographs", "the reference", peer, each(to_frames, tensors))
    frames = [to_frames(picture) for picture in pictures]
    yield row(
        "EdgeIntegral",
        "the reference",
        each(reference.edge_integral, frames),
        each(EdgeIntegral(), frames),
    )
    speck = np.pad(np.full((8, 8, 3), 255, np.uint8), ((180, 187), (250, 242), (0, 0)))
    with tempfile.TemporaryDirectory() as temporary:
        scratch = Path(temporary)
        yield from from_samples("photographs", pictures, scratch / "a", ("≥ 10×", "≥ 1.4×", "≥ 1×"))
        yield from from_samples("nearly empty", [speck] * 20, scratch / "b")
        yield from from_samples(
            "very dense", list(rng.integers(0, 256, (5, 300, 300, 3), np.uint8)), scratch / "c"
        )
        yield from loaders(scratch / "a")
        yield from long_list(scratch / "d")
