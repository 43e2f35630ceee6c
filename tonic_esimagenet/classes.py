"""ImageNet's 1,000 classes. A label is a position in the sorted WordNet ids."""

from collections.abc import Sequence
from functools import cache
from importlib.resources import files


@cache
def _imagenet_names() -> dict[str, str]:
    lines = files(__package__).joinpath("imagenet_classes.txt").read_text("utf-8").splitlines()
    return dict(line.split(" ", 1) for line in lines)


def imagenet_ids() -> list[str]:
    return list(_imagenet_names())


def class_names(class_ids: Sequence[str]) -> list[str]:
    """The English name for each of ImageNet's WordNet ids. Any other id is its own name."""
    return [_imagenet_names().get(class_id, class_id) for class_id in class_ids]
