"""From the folder that a user names to the store that reads it."""

from pathlib import Path

from .._support.errors import DamagedFileError
from ..odg.transform import ODG
from ..pictures.classes import imagenet_ids
from .frame_release import FrameStore, frame_list_path
from .manifest import MANIFEST_NAME, Manifest, read_manifest
from .release import ReleaseStore, label_list_path
from .store import SPLITS, Store

RELEASE_FOLDER = "ES-imagenet-0.18"


def find_dataset(root: Path) -> Path | None:
    """The dataset's folder: `root`, or where the release, Tonic or SpikingJelly put it there."""
    for parent in (root, root / "ESImageNet", root / "extract", root / "ESImageNet" / "extract"):
        for folder in (parent, parent / RELEASE_FOLDER):
            if (folder / MANIFEST_NAME).is_file() or _listed_splits(folder):
                return folder
    return None


def dataset_folder(root: Path) -> Path:
    """`find_dataset`, or an error that says what goes where."""
    folder = find_dataset(root)
    if folder is None:
        raise FileNotFoundError(
            f"no ES-ImageNet in {root}: put trainlabel.txt and the train/ folder of .npz files, "
            f"or vallabel.txt and val/, there or in {root / RELEASE_FOLDER}; or get the data with "
            "`es-imagenet download` or `es-imagenet convert`"
        )
    return folder


def dataset_splits(folder: Path) -> list[str]:
    """The splits that a dataset's folder claims to hold."""
    manifest = finished_manifest(folder)
    return list(manifest.samples) if manifest else _listed_splits(folder)


def finished_manifest(folder: Path) -> Manifest | None:
    manifest = read_manifest(folder)
    if manifest and not manifest.finished:
        raise ValueError(
            f"{folder} is only half made: run the same `es-imagenet convert` or `pack` again"
        )
    return manifest


def open_store(root: Path, split: str) -> Store:
    """Open the "train" or "val" split of the dataset at or below `root`."""
    folder = dataset_folder(root)
    manifest = finished_manifest(folder)
    if manifest and split not in manifest.samples:
        raise FileNotFoundError(
            f"{folder} has no {split} samples, which train={split == 'train'} needs"
        )
    if manifest and manifest.layout == "packed":
        from .packed import PackedStore  # only this layout needs pyarrow

        return PackedStore(folder, split, manifest)
    has_frames = not manifest and not any(label_list_path(folder, s).exists() for s in SPLITS)
    label_list = (frame_list_path if has_frames else label_list_path)(folder, split)
    for part in (label_list, folder / split):
        if not part.exists():
            raise FileNotFoundError(
                f"{part} is missing: train={split == 'train'} needs {label_list.name} and the "
                f"{split}/ folder side by side in {folder}"
            )
    if has_frames:
        return FrameStore(folder, split)
    if not manifest:
        return ReleaseStore(folder, split, ODG(), imagenet_ids())
    store = ReleaseStore(folder, split, manifest.odg, manifest.class_ids)
    if len(store.labels) != manifest.samples[split]:
        raise DamagedFileError(
            f"{label_list}: the list has {len(store.labels):,} samples, but was made with "
            f"{manifest.samples[split]:,}"
        )
    return store


def _listed_splits(folder: Path) -> list[str]:
    lists = (label_list_path, frame_list_path)
    return [split for split in SPLITS if any(path(folder, split).is_file() for path in lists)]
