"""How far a camera's view has moved between two frames."""

from functools import cache

import cv2
import numpy as np

from firesmoke.boxes import Array
from firesmoke.data.letterbox import resize

_SIZE = (160, 120)
_LEAST_CONTRAST, _LEAST_LIKENESS = 0.25, 0.3
STILL = np.zeros(2)


def to_grey(pixels: Array) -> Array:
    return pixels if pixels.ndim == 2 else cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)


def landmarks(pixels: Array) -> Array:
    """A thumbnail's texture from -1 to 1. Wide, faint terrain then outweighs one bright flame or a caption."""
    grey = to_grey(resize(pixels, _SIZE)).astype(np.float32)
    return np.tanh((cv2.GaussianBlur(grey, (0, 0), 0.8) - cv2.blur(grey, (7, 7))) / 3)


@cache
def _window() -> Array:
    return np.sqrt(cv2.createHanningWindow(_SIZE, cv2.CV_32F))


def _likeness(before: Array, after: Array, x: int = 0, y: int = 0) -> float:
    """The correlation of the parts that overlap once `before` has moved by (x, y)."""
    width, height = _SIZE
    first = before[max(-y, 0) : height - max(y, 0), max(-x, 0) : width - max(x, 0)]
    second = after[max(y, 0) : height - max(-y, 0), max(x, 0) : width - max(-x, 0)]
    return float((first * second).sum() / (np.sqrt((first**2).sum() * (second**2).sum()) + 1e-6))


def view_shift(before: Array, after: Array) -> Array | None:
    """How the scene moved between two frames' `landmarks`, as shares of the sides; None if it is another scene.

    Darkness and fog show nothing to go by, and count as still.
    """
    if min(before.std(), after.std()) < _LEAST_CONTRAST or (unmoved := _likeness(before, after)) > 0.95:
        return STILL
    (x, y), _ = cv2.phaseCorrelate(before * _window(), after * _window())
    moved = _likeness(before, after, round(x), round(y))
    if max(moved, unmoved) < _LEAST_LIKENESS:
        return None
    return np.divide((x, y), _SIZE) if moved > unmoved + 0.02 else STILL
