"""Parts of a camera's view that must not raise alarms, such as a chimney."""

from collections.abc import Sequence
from functools import lru_cache

import cv2
import numpy as np

from firesmoke.boxes import Array, Size, clip
from firesmoke.config import Mask
from firesmoke.detections import Detections

_MASKED_SHARE = 0.7  # so that a plume which rises out of a mask still counts


@lru_cache(maxsize=64)
def _bitmap(masks: tuple[Mask, ...], size: Size) -> Array:
    bitmap = np.zeros(size[::-1], np.uint8)
    for mask in masks:
        points = np.array(mask).round().astype(np.int32)
        cv2.fillPoly(bitmap, [points[[[0, 1], [2, 1], [2, 3], [0, 3]]] if points.ndim == 1 else points], (1,))
    return bitmap


def unmasked(found: Detections, masks: Sequence[Mask], size: Size) -> Detections:
    if not masks:
        return found
    bitmap = _bitmap(tuple(masks), size)
    cells = clip(np.hstack([np.floor(found.boxes[:, :2]), np.ceil(found.boxes[:, 2:])]), size).astype(int)
    shares = [bitmap[y1:y2, x1:x2].sum() / max((x2 - x1) * (y2 - y1), 1) for x1, y1, x2, y2 in cells]
    return found[np.array(shares) < _MASKED_SHARE]
