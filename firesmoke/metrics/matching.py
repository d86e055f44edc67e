"""COCO's greedy matching, for all images, IoU thresholds and size ranges at once."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from firesmoke.boxes import Array, area, intersection

IOU_THRESHOLDS = np.linspace(0.5, 0.95, 10)
MOST_PER_IMAGE = 100
_PAIRS_AT_ONCE = 1 << 15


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
    """The detections of all images, one a row, image by image."""

    boxes: Array
    labels: Array
    images: Array
    scores: Array

    def take(self, rows: Array) -> "Found":
        return Found(*(column.take(rows, 0) for column in vars(self).values()))


def _stable_order(keys: Array) -> Array:
    """A stable argsort of small integers. Sorting them with their positions attached is several times faster."""
    return np.sort(keys * len(keys) + np.arange(len(keys))) % max(len(keys), 1)


def _runs(keys: Array) -> list[slice]:
    """The stretches of equal keys."""
    return [slice(*ends) for ends in pairwise([*np.flatnonzero(np.diff(keys, prepend=-1)).tolist(), len(keys)])]


def rank_detections(found: Found, class_count: int) -> tuple[Found, Array]:
    """Each image's best 100 of each class, by class and falling score, with their ranks within image and class."""
    values, standing = np.unique(-found.scores, return_inverse=True)
    found = found.take(_stable_order(found.labels * len(values) + standing))
    groups = found.images * class_count + found.labels
    order, counts = _stable_order(groups), np.bincount(groups)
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


def as_bits(flags: Array) -> Array:
    """(rules, N) booleans as N integers with a bit for each rule."""
    bits = np.zeros(flags.shape[1], np.int64)
    for rule, row in enumerate(flags):
        bits |= row * np.int64(1 << rule)
    return bits


def match(pairs: tuple[Array, ...], ranks: Array, crowd: Array, counted: Array, thresholds: Array) -> tuple[Array, ...]:
    """Match under up to 63 rules at once: rule r has `thresholds[r]`, and ignores objects whose `counted` lacks bit r.

    Returns detection, object and rule bits of the matches, by detection. Detections of one rank never compete, so
    each step serves all images, classes and rules.
    """
    detection, target, iou = pairs
    levels = np.unique(thresholds)
    reached = as_bits(thresholds[:, None] <= levels)[np.searchsorted(levels, iou, "right") - 1]

    # A detection tries its objects by falling overlap, and on a tie the later one first.
    options, order = np.bincount(detection), np.arange(len(detection))
    several = np.flatnonzero(options[detection] > 1)
    order[several] = several[np.lexsort((-target[several], -iou[several], detection[several]))]
    choice = np.arange(len(order)) - (options.cumsum() - options)[detection]
    by_turn = _stable_order(ranks[detection] * options.max(initial=1) + choice)
    order, choice = order[by_turn], choice[by_turn]

    unmatched, free, won = np.full(len(ranks), -1), np.full(len(crowd), -1), np.zeros(len(order), np.int64)
    for rank in _runs(ranks[detection[order]]):
        for preferred in (0, -1):  # first the objects that count, then the ignored ones
            for turn in _runs(choice[rank]):
                own = order[rank][turn]
                who, what = detection[own], target[own]
                bits = reached[own] & (counted[what] ^ preferred) & unmatched[who] & free[what]
                won[own] |= bits
                unmatched[who] &= ~bits
                free[what] &= ~(bits * ~crowd[what])
    kept = np.flatnonzero(won)
    return detection[kept], target[kept], won[kept]
