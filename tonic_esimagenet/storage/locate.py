"""From the folder that a user names to the store that reads it."""

from pathlib import Path

from ..classes import imagenet_ids
from ..odg import ODG
from .release import ReleaseStore, label_list_path
from .store import Store

SPLITS = ("train", "val")
RELEASE_FOLDER = "ES-imagenet-0.18"


def find_dataset(root: Path) -> Path | None:
    """The dataset's folder: `root`, or where the release, Tonic or SpikingJelly put it there."""
    for parent in (root, root / "ESImageNet", root / "extract", root / "ESImageNet" / "extract"):
        for folder in (parent, parent / RELEASE_FOLDER):
            if any(label_list_path(folder, split).is_file() for split in SPLITS):
                return folder
    return None


def open_store(root: Path, split: str) -> Store:
    """Open the "train" or "val" split of the dataset at or below `root`."""
    folder = find_dataset(root)
    if folder is None:
        raise FileNotFoundError(
            f"no ES-ImageNet in {root}: put {split}label.txt and the {split}/ folder of .npz "
            f"files there or in {root / RELEASE_FOLDER}"
        )
    for part in (label_list_path(folder, split), folder / split):
        if not part.exists():
            raise FileNotFoundError(
                f"{part} is missing: train={split == 'train'} needs {split}label.txt and the "
                f"{split}/ folder side by side in {folder}"
            )
    return ReleaseStore(folder, split, ODG(), imagenet_ids())
