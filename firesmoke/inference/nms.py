"""Non-maximum suppression."""

import cv2
import numpy as np

from firesmoke.boxes import Array, sides
from firesmoke.detections import MAX_DETECTIONS

MAX_CANDIDATES = 30_000


def suppress(boxes: Array, scores: Array, floor: float, iou_limit: float) -> tuple[Array, Array]:
    """From boxes (N, 4) and scores (N, classes), the row and class of each survivor, by falling score."""
    flat = scores.ravel()
    passing = np.flatnonzero(flat >= np.float64(max(floor, 1e-12)))
    rows, labels = np.divmod(passing[np.argsort(-flat[passing], kind="stable")[:MAX_CANDIDATES]], scores.shape[1])
    # Weaker boxes never affect stronger ones, so a prefix that yields enough survivors settles the matter.
    prefix = 2 * MAX_DETECTIONS
    while True:
        kept = _greedy(boxes[rows[:prefix]], labels[:prefix], iou_limit)[:MAX_DETECTIONS]
        if len(kept) == MAX_DETECTIONS or prefix >= len(rows):
            return rows[kept], labels[kept]
        prefix *= 2


def _greedy(boxes: Array, labels: Array, iou_limit: float) -> Array:
    rectangles, kept = np.hstack([boxes[:, :2], sides(boxes)], dtype=float), [np.empty(0, int)]
    for label in np.unique(labels):
        own = np.flatnonzero(labels == label)
        kept.append(own[cv2.dnn.NMSBoxes(rectangles[own].tolist(), range(len(own), 0, -1), 0, iou_limit)])
    return np.sort(np.concatenate(kept))
