"""The one dataset type that every reader gives."""

import hashlib
import os
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from firesmoke.boxes import Array, Size, area, clip

UNKNOWN_SIZE = (0, 0)  # of an image that is absent, and whose label file gives no size
ImageId = int | str
CategoryIds = dict[str, dict[ImageId, str]]  # by split, the class that each of the file's own ids stands for


@dataclass(frozen=True, slots=True, eq=False)
class Sample:
    """A labelled image. One without boxes is clear."""

    path: str
    size: Size  # upright
    boxes: Array  # (N, 4) on the upright picture
    labels: Array  # (N,) into the dataset's classes
    known: tuple[str, ...] | None = None  # the classes that were labelled in it; None for all
    crowd: Array | None = None
    difficult: Array | None = None
    areas: Array | None = None  # COCO's own, where they are given
    image_id: ImageId = ""
    label_orientation: int = 1  # above 1, the label file describes the unrotated pixels
    sequence: str = ""  # frames that belong on one side of a split share it

    @property
    def is_clear(self) -> bool:
        return not len(self.labels)

    @property
    def is_learnable(self) -> bool:
        """An image whose boxes all lack an area is neither a positive nor a negative."""
        return self.is_clear or bool((area(clip(self.boxes, self.size)) > 0).any())

    def relabelled(self, lookup: Array) -> "Sample":
        """Labels mapped through `lookup`, where -1 drops a box."""
        labels = lookup[self.labels]
        if (kept := labels >= 0).all():
            return replace(self, labels=labels)
        per_box = {name: getattr(self, name) for name in ("boxes", "crowd", "difficult", "areas")}
        return replace(self, labels=labels[kept], **{k: v[kept] for k, v in per_box.items() if v is not None})


@dataclass
class Findings:
    """What a reader noticed. Faults stop a run; unreadable images are named and left out."""

    faults: list[str] = field(default_factory=list)
    unreadable: dict[str, tuple[str, str]] = field(default_factory=dict)  # by path, the split and the message
    repairs: Counter[str] = field(default_factory=Counter)
    unlabelled: Counter[str] = field(default_factory=Counter)  # by split

    def unreadable_in(self, split: str) -> list[str]:
        return [message for own, message in self.unreadable.values() if own == split]


@dataclass
class Dataset:
    source: str
    format: str
    classes: tuple[str, ...]
    splits: dict[str, list[Sample]]
    findings: Findings
    category_ids: CategoryIds
    named_by_user: bool = False
    needs_holdout: bool = False  # validation is still to be cut from training

    def __iter__(self) -> Iterator[Sample]:
        return (sample for samples in self.splits.values() for sample in samples)

    @property
    def fingerprint(self) -> str:
        """Recognises the same images under another path."""
        names = sorted(os.path.basename(sample.path) for sample in self)
        return hashlib.sha256("/".join(names).encode(errors="replace")).hexdigest()[:16]

    def with_classes(self, classes: Sequence[str], renamed: Mapping[str, str] | None = None) -> "Dataset":
        """Renumber by name. Boxes of other classes go; classes that this dataset lacks stay unknown in its samples."""
        new_name = {name: (renamed or {}).get(name, name) for name in self.classes}
        names = [new_name[name] for name in self.classes]
        lookup = np.array([classes.index(name) if name in classes else -1 for name in names], int)
        unchanged = np.array_equal(lookup, np.arange(len(names)))
        # A folder of clear images has no classes, and is clear of them all.
        known = tuple(name for name in classes if name in names) if names and not set(classes) <= set(names) else None

        def convert(sample: Sample) -> Sample:
            sample = sample if unchanged else sample.relabelled(lookup)
            return sample if known is None else replace(sample, known=known)

        return replace(
            self,
            classes=tuple(classes),
            splits={split: list(map(convert, samples)) for split, samples in self.splits.items()},
            category_ids={
                split: {key: new_name.get(name, name) for key, name in ids.items()}
                for split, ids in self.category_ids.items()
            },
        )


def known_classes(samples: Sequence[Sample], classes: Sequence[str]) -> Array:
    """(images, classes): whether each class was labelled in each image."""
    rows = [[sample.known is None or name in sample.known for name in classes] for sample in samples]
    return np.array(rows, bool).reshape(len(samples), len(classes))
