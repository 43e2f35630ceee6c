"""Samples a second from one DataLoader worker, through to the batch in the main process."""

import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from timing import best_times, class_folders
from torch.utils.data import DataLoader

import tonic_esimagenet as es
from snn_models.training.data.loading import Loader
from tonic_esimagenet.pictures.files import find_pictures

BATCH = 32


@dataclass
class Augmented:
    dataset: object
    augment: object

    def __getitem__(self, row):
        frames, label = self.dataset[row % len(self.dataset)]
        return self.augment(frames, np.random.default_rng(row)), label


def per_sample(loader):
    """A timing that starts with the first batch, once the worker is up."""

    def timing():
        batches = iter(loader)
        next(batches)
        start = time.perf_counter()
        ends = [time.perf_counter() for _ in batches]
        return (ends[-1] - start) / (BATCH * len(ends))

    return timing


def rates(case, dataset, batch_count, augment, target=""):
    samples = Augmented(dataset, augment)
    samples[0]  # the worker inherits the loaded kernels
    batches = np.arange(batch_count * BATCH).reshape(-1, BATCH).tolist()
    plain, ours = best_times(
        per_sample(DataLoader(samples, batch_sampler=batches, num_workers=1)),
        per_sample(Loader(samples, batches, torch.device("cpu"), 1)),
    )
    return case, f"{1 / ours:,.0f} a second; as bytes, {1 / plain:,.0f}", target


def run(photos):
    files, flip = list(find_pictures(photos)), es.RandomFlip()
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as temporary:
        source = class_folders(Path(temporary, "pictures"), files, len(files), 2)
        es.convert(source, Path(temporary, "packed"), packed=True, progress=False)
        packed = es.ESImageNet(Path(temporary, "packed"), output="frames")
        yield rates("packed", packed, 40, es.Compose([]), "≥ 2,000")
        yield rates("packed, flipped", packed, 40, flip, "≥ 2,000")
        yield rates("packed, cropped and flipped", packed, 20, es.RandomResizedCrop(mirror=True))
        pictures, odg = es.PictureFolder(source), es.ODG(output="frames")
        yield rates("JPEGs, flipped", es.ODGDataset(pictures, odg), 12, flip)
        cropped = es.ODGDataset(pictures, odg, image_transform=es.RandomResizedCrop(mirror=True))
        yield rates("JPEGs, cropped and mirrored", cropped, 12, es.Compose([]))
