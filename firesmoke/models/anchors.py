"""Auto-anchor: fit YOLOv5's anchors to a dataset's boxes."""

import logging

import numpy as np

from firesmoke.boxes import Array

log = logging.getLogger(__name__)

DEFAULT_ANCHORS = {
    4: [(5, 6), (8, 15), (16, 11)],  # the stride-8 ones, halved
    8: [(10, 13), (16, 30), (33, 23)],
    16: [(30, 61), (62, 45), (59, 119)],
    32: [(116, 90), (156, 198), (373, 326)],
}
MAX_RATIO = 4.0  # a box matches an anchor whose sides are within this factor of its own
_MOST_BOXES = 10_000


def best_fit(sides: Array, anchors: Array) -> Array:
    """For each (width, height), the inverse of its worse side ratio with its best anchor."""
    gap = np.abs(np.log(sides.T)[:, None] - np.log(anchors.T)[..., None])
    return np.exp(-np.maximum(gap[0], gap[1]).min(0))


def coverage(sides: Array, anchors: Array) -> float:
    return float((best_fit(sides, anchors) > 1 / MAX_RATIO).mean())


def _fitness(sides: Array, anchors: Array) -> float:
    fit = best_fit(sides, anchors)
    return float((fit * (fit > 1 / MAX_RATIO)).mean())


def fit_anchors(sides: Array, anchors: Array, rng: np.random.Generator) -> Array:
    """Anchors sorted by area that match more of the boxes, or `anchors` if they serve or cannot be beaten."""
    before = coverage(sides, anchors)
    usable = rng.permutation(sides[sides.max(1) >= 2])[:_MOST_BOXES]
    if before > 0.98 or len(np.unique(usable, axis=0)) < len(anchors):
        return anchors

    from scipy.cluster.vq import kmeans2

    spread = np.maximum(usable.std(0), 1e-6)
    best = np.maximum(kmeans2(usable / spread, len(anchors), iter=30, minit="++", rng=rng)[0] * spread, 2)
    best_fitness = _fitness(usable, best)
    for _ in range(1000):
        change = 0.1 * rng.random() * rng.standard_normal(best.shape) * (rng.random(best.shape) < 0.9)
        mutant = np.maximum(best * np.clip(1 + change, 0.3, 3), 2)
        if (fitness := _fitness(usable, mutant)) > best_fitness:
            best, best_fitness = mutant, fitness
    after = coverage(sides, best)
    if after <= before:
        return anchors
    log.info("Fitted anchors match %.1f%% of the boxes, up from %.1f%%.", 100 * after, 100 * before)
    return best[np.argsort(best.prod(1))].astype(np.float32)
