"""COCO's greedy matching, for all images, IoU thresholds and size ranges at once."""

from dataclasses import dataclass

import numpy as np

from firesmoke.boxes import Array, area, intersection

IOU_THRESHOLDS = np.linspace(0.5, 0.95, 10)
MOST_PER_IMAGE = 100
_PAIRS_AT_ONCE = 1 << 18


@dataclass(frozen=True)
class Truth:
    """The objects of all images, one a row."""

    boxes: Array
    labels: Array
    images: Array
    areas: Array
    crowd: Array
    ignored: Array  # crowds, and VOC's difficult objects


@dataclass(frozen=True)
class Found:
    """The detections of all images, one a row."""

    boxes: Array
    labels: Array
    images: Array
    scores: Array

    def take(self, rows: Array) -> "Found":
        return Found(*(column.take(rows, 0) for column in vars(self).values()))


def rank_detections(found: Found, class_count: int) -> tuple[Found, Array]:
    """Each image's best 100 of each class, by class and falling score, with their ranks within image and class."""
    found = found.take(np.lexsort((found.images, -found.scores, found.labels)))
    groups = found.images * class_count + found.labels
    order, counts = np.argsort(groups, kind="stable"), np.bincount(groups)
    ranks = np.empty(len(order), int)
    ranks[order] = np.arange(len(order)) - np.repeat(counts.cumsum() - counts, counts)
    kept = np.flatnonzero(ranks < MOST_PER_IMAGE)
    return (found, ranks) if len(kept) == len(ranks) else (found.take(kept), ranks[kept])


def overlapping_pairs(truth: Truth, found: Found, truth_groups: Array, found_groups: Array) -> tuple[Array, ...]:
    """Detection, object and IoU of the pairs in one group that overlap by at least a half."""
    by_group = np.argsort(truth_groups, kind="stable")
    sizes = np.bincount(truth_groups, minlength=found_groups.max(initial=0) + 1)
    starts, counts = (sizes.cumsum() - sizes)[found_groups], sizes[found_groups]
    found_areas, true_areas = area(found.boxes), area(truth.boxes)
    cuts = np.searchsorted(counts.cumsum(), np.arange(_PAIRS_AT_ONCE, counts.sum(), _PAIRS_AT_ONCE))
    parts = []
    for rows in np.split(np.arange(len(counts)), cuts):
        own = counts[rows]
        detection = np.repeat(rows, own)
        target = by_group[np.arange(len(detection)) + np.repeat(starts[rows] - own.cumsum() + own, own)]
        shared = intersection(found.boxes.take(detection, 0), truth.boxes.take(target, 0))
        whole = found_areas[detection]
        iou = shared / np.maximum(np.where(truth.crowd[target], whole, whole + true_areas[target] - shared), 1e-300)
        close = np.flatnonzero(iou >= IOU_THRESHOLDS[0])
        parts.append((detection[close], target[close], iou[close]))
    return tuple(map(np.concatenate, zip(*parts, strict=True)))


def match(
    pairs: tuple[Array, ...], ranks: Array, crowd: Array, ignored: Array, thresholds: Array
) -> tuple[Array, Array]:
    """Match under several rules at once: rule r has `thresholds[r]` and ignores the objects `ignored[:, r]`.

    Returns the detections that overlap anything (M,), ascending, and the object that each takes (M, rules), or -1.
    Detections of one rank never compete, so the loop runs over ranks, at most 100 times.
    """
    detection, target, iou = pairs
    order = np.lexsort((target, iou, detection, ranks[detection]))  # a detection's best object comes last
    detection, target, iou = detection[order], target[order], iou[order]
    rows = np.unique(detection)
    taken = np.full((len(rows), len(thresholds)), -1, np.int32)
    free = np.ones(ignored.shape, bool)

    for part in np.split(np.arange(len(order)), np.flatnonzero(np.diff(ranks[detection])) + 1) if len(order) else ():
        objects, count = target[part], len(part)
        is_first = np.diff(detection[part], prepend=-1) != 0
        allowed = free[objects] & (iou[part, None] >= thresholds)
        preference = (np.arange(1, count + 1, dtype=np.int32)[:, None] + np.int32(count) * ~ignored[objects]) * allowed
        best = np.maximum.reduceat(preference, np.flatnonzero(is_first))
        chosen = np.r_[-1, objects, objects].astype(np.int32)[best]
        taken[np.searchsorted(rows, detection[part][is_first])] = chosen
        free[objects] &= ~(allowed & (preference == best[is_first.cumsum() - 1])) | crowd[objects, None]
    return rows, taken
