"""Boxes are float pixels, x1 y1 x2 y2, in the last axis."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Size = tuple[int, int]  # width, height


def sides(boxes: Array) -> Array:
    return boxes[..., 2:] - boxes[..., :2]


def area(boxes: Array) -> Array:
    return (boxes[..., 2] - boxes[..., 0]) * (boxes[..., 3] - boxes[..., 1])


def intersection(first: Array, second: Array) -> Array:
    """Shared area; the leading axes broadcast."""
    width = np.minimum(first[..., 2], second[..., 2]) - np.maximum(first[..., 0], second[..., 0])
    height = np.minimum(first[..., 3], second[..., 3]) - np.maximum(first[..., 1], second[..., 1])
    return np.maximum(width, 0) * np.maximum(height, 0)


def iou(first: Array, second: Array) -> Array:
    shared = intersection(first, second)
    return shared / np.maximum(area(first) + area(second) - shared, 1e-12)


def clip(boxes: Array, size: Size) -> Array:
    return np.minimum(np.maximum(boxes, 0), np.array([*size, *size], boxes.dtype))


def rescale(boxes: Array, old: Size, new: Size) -> Array:
    return boxes * ([new[0] / old[0], new[1] / old[1]] * 2)
