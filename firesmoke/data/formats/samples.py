"""The checks and repairs that boxes from every format go through."""

import math
import os
from collections import Counter
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from firesmoke.boxes import Size, clip, sides
from firesmoke.data.dataset import UNKNOWN_SIZE, CategoryIds, Dataset, Findings, Sample
from firesmoke.data.formats.layout import SPLITS, Tree, stem
from firesmoke.data.frames import UnreadableImageError, read_header, turn_boxes, turned_size
from firesmoke.errors import InputError


def number(value: object) -> float:
    """A finite number, or a ValueError that quotes the value."""
    try:
        if math.isfinite(result := float(value)):  # type: ignore[arg-type]
            return result
    except (TypeError, ValueError, OverflowError):
        pass
    raise ValueError(f"{value!r:.40} is not a finite number")


@dataclass
class Collector:
    """Gathers a reader's samples and findings into a dataset."""

    tree: Tree
    findings: Findings = field(default_factory=Findings)
    splits: dict[str, list[Sample]] = field(default_factory=dict)
    claims: dict[tuple[str, str], tuple[str, str]] = field(default_factory=dict)  # (split, image): (file, name in it)

    def fault(self, message: str | InputError) -> None:
        self.findings.faults.append(str(message))

    def header(self, image: str, split: str) -> tuple[Size, int] | None:
        try:
            return read_header(image)
        except UnreadableImageError as error:
            self.findings.unreadable[image] = split, str(error)
            return None

    def frame_of_labels(self, image: str, split: str, declared: Size, where: str) -> tuple[Size, int] | None:
        """The upright size, and the orientation to undo if a label file's size shows unrotated pixels."""
        if (header := self.header(image, split)) is None:
            return (declared if min(declared) > 0 else UNKNOWN_SIZE), 1
        size, orientation = header
        if min(declared) <= 0 or declared == size:
            return size, 1
        if declared == turned_size(size, orientation):
            return size, orientation
        self.fault(
            f"{where}: the labels are for {declared[0]}x{declared[1]} px, but {image} has {size[0]}x{size[1]}; "
            "was it resized or turned after labelling?"
        )
        return None

    def add(
        self, split: str, image: str, size: Size, rows: Any, turn: int = 1, exact: bool = False, **extra: Any
    ) -> None:
        """Add an image with rows of label, x1, y1, x2, y2. `exact` boxes are scored as written, as COCO's tools do."""
        table = np.array(rows, float).reshape(-1, 5)
        boxes, labels = turn_boxes(table[:, 1:], turn, size), table[:, 0].astype(int)
        sample = Sample(
            image, size, boxes, labels, label_orientation=turn, sequence=self.tree.sequence_of(image), **extra
        )
        if size == UNKNOWN_SIZE and not exact:
            return
        if len(boxes) and size != UNKNOWN_SIZE:
            inside = clip(boxes, size)
            empty = sides(inside).min(1) <= 0
            self.findings.repairs["boxes reach past the image and are clipped"] += int((inside != boxes).any(1).sum())
            self.findings.repairs["boxes have no area and are not learnt"] += int(empty.sum())
            if not exact:
                sample = replace(sample, boxes=inside)
                if empty.all():
                    self.findings.unlabelled[split] += 1
                    return
                if empty.any():
                    numbered = replace(sample, labels=np.arange(len(labels)))
                    sample = numbered.relabelled(np.where(empty, -1, labels))
        self.splits.setdefault(split, []).append(sample)

    def check_strays(self, labels: list[str], images: list[str]) -> None:
        """Label files without an image, beside images without a label file, mean that names were changed."""
        self.findings.repairs["label files have no image"] += len(labels)
        bare = {self.tree.split_of(image): image for image in images}
        for split, label in {self.tree.split_of(label): label for label in labels}.items():
            if image := bare.get(split) or (next(iter(bare.values()), None) if split is None else bare.get(None)):
                self.fault(
                    f"{os.path.dirname(label)}: the pairing is broken: there are images without labels, "
                    f"such as {image}, and labels without images, such as {label}"
                )

    def dataset(self, source: str, format: str, classes: list[str], ids: CategoryIds | None = None) -> Dataset:
        """`classes` may repeat a name; without `ids`, images are known by name and classes by position."""
        if ids is None:
            self._name_images()
        self.findings.repairs = +self.findings.repairs
        splits = {name: self.splits[name] for name in SPLITS if name in self.splits}
        ids = ids or {split: dict(enumerate(classes)) for split in splits}
        return Dataset(source, format, tuple(classes), splits, self.findings, ids)

    def _name_images(self) -> None:
        for samples in self.splits.values():
            uses = Counter(stem(sample.path) for sample in samples)
            for index, sample in enumerate(samples):
                relative = sample.path.removeprefix(self.tree.root).replace("\\", "/").lstrip("/")
                samples[index] = replace(sample, image_id=name if uses[name := stem(sample.path)] == 1 else relative)
