"""What a dataset holds, and what in it would spoil a run."""

from collections.abc import Sequence
from itertools import combinations
from typing import Any

import numpy as np

from firesmoke.boxes import area, sides
from firesmoke.data.dataset import Dataset, Sample
from firesmoke.data.duplicates import SAME, nearest
from firesmoke.data.reading import describe_repairs
from firesmoke.data.store import ImageStore
from firesmoke.data.view import View

SMALLEST_SIDE = 4  # px at the input size: half a cell of the finest usual level


def count_tiny_boxes(samples: Sequence[Sample], view: View) -> int:
    return sum(int((sides(view.boxes_of(s)).min(1) < SMALLEST_SIDE).sum()) for s in samples if max(s.size))


def find_leaks(later: Sequence[Sample], earlier: Sequence[Sample], store: ImageStore) -> list[dict[str, Any]]:
    """The images of `later` that have a duplicate or near-duplicate in `earlier`."""
    later, earlier = store.readable(later), store.readable(earlier)
    match, likeness = nearest(store.signatures(later), store.signatures(earlier))
    return [
        {"image": later[i].path, "resembles": earlier[match[i]].path, "duplicate": bool(likeness[i] > SAME)}
        for i in np.flatnonzero(match >= 0)
    ]


def _count(dataset: Dataset, split: str, view: View) -> dict[str, Any]:
    samples = dataset.splits.get(split, [])
    labels = np.concatenate([np.empty(0, int), *(sample.labels for sample in samples)])
    areas = np.concatenate([np.empty(0), *(area(sample.boxes) for sample in samples)])
    by_size = np.bincount(np.digitize(areas, [32**2, 96**2]), minlength=3).tolist()
    return {
        "images": len(samples),
        "clear": sum(sample.is_clear for sample in samples),
        "unlabelled": dataset.findings.unlabelled[split],
        "boxes": dict(zip(dataset.classes, np.bincount(labels, minlength=len(dataset.classes)).tolist(), strict=True)),
        "sizes": dict(zip(("small", "medium", "large"), by_size, strict=True)),
        "tiny": count_tiny_boxes(samples, view),
    }


def examine(dataset: Dataset, view: View, store: ImageStore) -> dict[str, Any]:
    """The findings as plain data. Every image is decoded."""
    store.scan(dataset)
    leaks = {
        f"{later} in {earlier}": find_leaks(dataset.splits[later], dataset.splits[earlier], store)
        for earlier, later in combinations(dataset.splits, 2)
    }
    return {
        "source": dataset.source,
        "format": dataset.format,
        "classes": list(dataset.classes),
        "image_size": view.image_size,
        "splits": {name: _count(dataset, name, view) for name in {**dataset.splits, **dataset.findings.unlabelled}},
        "repairs": describe_repairs(dataset),
        "leaks": leaks,
        "faults": dataset.findings.faults,
        "unreadable": list(
            (store.unreadable | {path: why for path, (_, why) in dataset.findings.unreadable.items()}).values()
        ),
    }
