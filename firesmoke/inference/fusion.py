"""Weighted boxes fusion."""

from collections.abc import Sequence

import numpy as np

from firesmoke.boxes import Array, area, intersection
from firesmoke.config import FusionRule
from firesmoke.detections import Detections


def fuse(
    parts: Sequence[Detections], weights: Array, rule: FusionRule = "max", iou_threshold: float = 0.5
) -> Detections:
    """Merge several models' detections of one image, which share a class list.

    `weights` is (models,), or (models, classes) with 0 where a model does not know a class.
    """
    names = parts[0].names
    weights = np.broadcast_to(np.reshape(weights, (len(parts), -1)), (len(parts), len(names)))
    model = np.repeat(np.arange(len(parts)), [len(part) for part in parts])
    boxes, labels = np.concatenate([p.boxes for p in parts], dtype=float), np.concatenate([p.labels for p in parts])
    confidence = np.concatenate([part.scores for part in parts]) * weights[model, labels]
    order = np.lexsort((-confidence, labels))
    order = order[(confidence[order] > 0) & (area(boxes)[order] > 0)]
    boxes, labels, model, confidence = boxes[order], labels[order], model[order], confidence[order]

    leader = np.empty(len(order), int)
    for label in np.unique(labels):
        start, stop = np.searchsorted(labels, [label, label + 1])
        leader[start:stop] = start + _cluster(boxes[start:stop], confidence[start:stop], iou_threshold)
    leaders, cluster = np.unique(leader, return_inverse=True)

    total = np.bincount(cluster, confidence)
    fused = np.stack([np.bincount(cluster, confidence * side) / total for side in boxes.T], 1)
    counts = np.bincount(cluster * len(parts) + model, minlength=len(leaders) * len(parts)).reshape(-1, len(parts))
    scores = _score(rule, total, confidence[leaders], counts, weights.T[labels[leaders]])
    return Detections(fused, scores, labels[leaders], names)[np.argsort(-scores, kind="stable")]


def _score(rule: FusionRule, total: Array, best: Array, counts: Array, weights: Array) -> Array:
    """`counts` and `weights` are (clusters, models)."""
    if rule == "max":
        return best / weights.max(1)
    if rule == "avg":
        return total / counts.sum(1) * np.minimum(counts.sum(1), (weights > 0).sum(1)) / weights.sum(1)
    of_boxes, of_absent = (counts * weights).sum(1), (weights * (counts == 0)).sum(1)
    if rule == "box_and_model_avg":
        return total / of_boxes * (1 - of_absent / weights.sum(1))
    return total / (of_boxes + of_absent)


def _cluster(boxes: Array, confidence: Array, threshold: float) -> Array:
    """For boxes by falling confidence, the first box of the cluster that each joins.

    Each box must meet the clusters as the earlier boxes left them. Rather than go box by box, guess all joins, work
    out the fused box after each of them, and let every box choose again among the states that it would have met.
    Each round settles at least the first wrong choice and usually nearly all, so a few rounds give the exact result.
    """
    count, index = len(boxes), np.arange(len(boxes))
    states, leader = boxes, index  # a state is the fused box just after a box was placed
    later, earlier, overlap = _overlaps(boxes, states, index, threshold)
    replaced_at = np.full(count, count)
    while True:
        met = np.flatnonzero(replaced_at[earlier] >= later)
        met = met[np.lexsort((-leader[earlier[met]], overlap[met], later[met]))]
        parent = index.copy()
        parent[later[met]] = earlier[met]  # the last write, the best overlap, stays
        while ((above := parent[parent]) != parent).any():
            parent = above
        if (parent == leader).all():
            return leader
        leader, before = parent, states
        states, replaced_at = _running_states(boxes, confidence, leader)
        moved = (states != before).any(1)
        fresh, still = _overlaps(boxes, states, np.flatnonzero(moved), threshold), ~moved[earlier]
        later, earlier, overlap = (
            np.r_[old[still], new] for old, new in zip((later, earlier, overlap), fresh, strict=True)
        )


def _running_states(boxes: Array, confidence: Array, leader: Array) -> tuple[Array, Array]:
    """Each box's cluster just after it joined, and the next box to join that cluster."""
    order = np.argsort(leader, kind="stable")
    follows = leader[order[1:]] == leader[order[:-1]]
    replaced_at = np.full(len(boxes), len(boxes))
    replaced_at[order[:-1][follows]] = order[1:][follows]
    sums, grouped, reach = np.c_[boxes * confidence[:, None], confidence][order], leader[order], 1
    while (same := grouped[reach:] == grouped[:-reach]).any():  # a cumulative sum within each cluster, by doubling
        sums[reach:] += sums[:-reach] * same[:, None]
        reach *= 2
    sums[order] = sums.copy()
    return np.where((leader == np.arange(len(boxes)))[:, None], boxes, sums[:, :4] / sums[:, 4:]), replaced_at


def _overlaps(boxes: Array, states: Array, which: Array, threshold: float) -> tuple[Array, Array, Array]:
    """Box, state and IoU of the pairs above the threshold, for the states `which` and the boxes after them."""
    own, other = np.ascontiguousarray(boxes.T), states[which].T[..., None]
    touching = (own[0] < other[2]) & (own[2] > other[0]) & (own[1] < other[3]) & (own[3] > other[1])
    earlier, later = np.divmod(np.flatnonzero(touching & (np.arange(len(boxes)) > which[:, None])), len(boxes))
    first, second = boxes.take(later, 0), states.take(earlier := which[earlier], 0)
    shared = intersection(first, second)
    iou = shared / (area(first) + area(second) - shared)
    above = np.flatnonzero(iou > threshold)
    return later[above], earlier[above], iou[above]
