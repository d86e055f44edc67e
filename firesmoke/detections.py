"""What a detector found in one image."""

import re
import unicodedata
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from firesmoke.boxes import Array

DEFAULT_THRESHOLD = 0.25
CANDIDATE_FLOOR = 0.001  # the weakest score that AP and fusion read
MAX_DETECTIONS = 300


def class_key(name: str) -> str:
    """The spelling under which classes are matched."""
    visible = re.sub(r"[\x00-\x1f\u200b\ufeff]", " ", unicodedata.normalize("NFC", name))
    return " ".join(visible.lower().split())


@dataclass(frozen=True, eq=False)
class Detections:
    """Boxes (N, 4) in the image's own pixels, by falling score. `labels` index `names`."""

    boxes: Array
    scores: Array
    labels: Array
    names: tuple[str, ...]

    @property
    def classes(self) -> Array:
        return np.array(self.names, dtype=str)[self.labels]

    def __len__(self) -> int:
        return len(self.scores)

    def __getitem__(self, which: int | slice | Array | list[int]) -> Self:
        rows = [which] if isinstance(which, int | np.integer) else which
        return replace(self, boxes=self.boxes[rows], scores=self.scores[rows], labels=self.labels[rows])

    def above(self, threshold: float) -> Self:
        return self[self.scores >= np.float64(threshold)]

    def named(self, names: tuple[str, ...]) -> Self:
        """The same detections numbered by another class list, without the classes that it lacks."""
        labels = np.array([names.index(name) if name in names else -1 for name in self.names], int)[self.labels]
        return replace(self, labels=labels, names=names)[labels >= 0]
