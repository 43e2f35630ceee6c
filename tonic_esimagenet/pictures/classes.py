"""ImageNet's 1,000 classes. A label is a position in the sorted WordNet ids."""

import operator
from collections.abc import Iterable, Sequence, Set
from functools import cache
from importlib.resources import files
from numbers import Integral


@cache
def _imagenet_names() -> dict[str, str]:
    lines = files(__package__).joinpath("imagenet_classes.txt").read_text("utf-8").splitlines()
    return dict(line.split(" ", 1) for line in lines)


def imagenet_ids() -> list[str]:
    return list(_imagenet_names())


def class_names(class_ids: Sequence[str]) -> list[str]:
    """The English name for each of ImageNet's WordNet ids. Any other id is its own name."""
    return [_imagenet_names().get(class_id, class_id) for class_id in class_ids]


def select_classes(class_ids: Sequence[str], wanted: int | Iterable[int | str] | None) -> list[int]:
    """The labels of all classes (None), the first `wanted`, or those given by label, id or name."""
    if wanted is None:
        wanted = len(class_ids)
    if isinstance(wanted, Integral) and not isinstance(wanted, bool):
        if not 1 <= int(wanted) <= len(class_ids):
            raise ValueError(f"classes={wanted}, but the dataset has {len(class_ids)} classes")
        return list(range(int(wanted)))
    if isinstance(wanted, str) or not isinstance(wanted, Iterable):
        raise TypeError(f"classes is a count, or a list of labels, ids or names, not {wanted!r}")
    meanings: dict[int | str, list[int]] = {}
    for label, name in enumerate(class_names(class_ids)):
        meanings.setdefault(name, []).append(label)
    for label, class_id in enumerate(class_ids):
        meanings[label] = meanings[class_id] = [label]
    labels = []
    for entry in wanted:
        found = meanings.get(entry if isinstance(entry, str) else operator.index(entry), [])
        if len(found) != 1:
            choices = " or ".join(class_ids[label] for label in found)
            raise ValueError(
                f"{entry!r} may be {choices}: give its id" if found else f"no class is {entry!r}"
            )
        labels += found
    if not labels or len(set(labels)) < len(labels):
        raise ValueError("classes must name at least one class, and none twice")
    return sorted(labels) if isinstance(wanted, Set) else labels  # a set's order is by chance
