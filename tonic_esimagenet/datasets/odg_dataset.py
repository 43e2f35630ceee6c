"""Any pictures through ODG, as they are read."""

import os
from typing import Any

from ..odg.pixels import as_shown
from ..odg.transform import ODG
from ..transforms.resized_crop import RandomResizedCrop
from .event_dataset import EventDataset, Transform


class ODGDataset(EventDataset):
    """Any dataset of (picture, target) as a Tonic dataset, converted as it is read.

    Args:
        pictures: anything with a length that gives (picture, target) for an index.
        odg: the conversion. Its `output` decides between events and frames.
        image_transform: applied to the upright, opaque picture before ODG, for augmentation.
        transform, target_transform, transforms: as in `ESImageNet`.
    """

    def __init__(
        self,
        pictures: Any,
        odg: ODG = ODG(),  # noqa: B008  It is immutable.
        *,
        image_transform: Transform = None,
        transform: Transform = None,
        target_transform: Transform = None,
        transforms: Transform = None,
    ) -> None:
        if isinstance(pictures, str | os.PathLike):
            raise TypeError(f"pictures is a dataset, such as PictureFolder({str(pictures)!r})")
        if not isinstance(odg, ODG):
            raise TypeError(f"odg is an instance, such as ODG(size=64), not {odg!r}")
        super().__init__("", transform, target_transform, transforms)
        self.odg = odg
        self.image_transform = image_transform
        self.sensor_size = odg.sensor_size
        self.data = pictures
        self.targets = getattr(pictures, "targets", [])
        self.classes = getattr(pictures, "classes", [])
        self.class_ids = getattr(pictures, "class_ids", self.classes)

    def __len__(self) -> int:
        return len(self.data)

    def __getitem__(self, index: int) -> tuple[Any, Any]:
        picture, target = self.picture(index)
        return self._transformed(self.odg(picture), target)

    def picture(self, index: int) -> tuple[Any, Any]:
        """The picture that ODG gets, and its target."""
        picture, target = self.data[index]
        if isinstance(self.image_transform, RandomResizedCrop):  # leaves the pixels to ODG
            picture = self.image_transform(picture)
        elif self.image_transform is not None:
            picture = self.image_transform(as_shown(picture))
        return picture, target
