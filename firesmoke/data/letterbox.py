"""Fitting a picture to a network's input, and its boxes back."""

from dataclasses import dataclass

import cv2
import numpy as np

from firesmoke.boxes import Array, Size, clip, rescale

GREY = 114


def fitted_size(size: Size, long_side: int) -> Size:
    ratio = long_side / max(size)
    return max(round(size[0] * ratio), 1), max(round(size[1] * ratio), 1)


def resize(pixels: Array, size: Size) -> Array:
    """Bilinear. Large steps are halved first, since one such step would skip pixels, and a small flame with them."""
    while (now := (pixels.shape[1], pixels.shape[0])) != size:
        goal = size if max(now) <= 2 * max(size) else (max(now[0] // 2, size[0]), max(now[1] // 2, size[1]))
        pixels = cv2.resize(pixels, goal, interpolation=cv2.INTER_LINEAR)
    return pixels


@dataclass(frozen=True)
class Letterbox:
    original: Size
    fitted: Size
    canvas: Size

    @classmethod
    def plan(cls, original: Size, long_side: int, square: bool = False) -> "Letterbox":
        """Pad to the square, or only to multiples of 32."""
        width, height = fitted = fitted_size(original, long_side)
        return cls(original, fitted, (long_side, long_side) if square else (width + -width % 32, height + -height % 32))

    @property
    def corner(self) -> Size:
        return (self.canvas[0] - self.fitted[0]) // 2, (self.canvas[1] - self.fitted[1]) // 2

    def apply(self, pixels: Array) -> Array:
        (left, top), (width, height) = self.corner, self.fitted
        canvas = np.full((self.canvas[1], self.canvas[0], 3), GREY, np.uint8)
        canvas[top : top + height, left : left + width] = resize(pixels, self.fitted)
        return canvas

    def to_canvas(self, boxes: Array) -> Array:
        return rescale(boxes, self.original, self.fitted) + self.corner * 2

    def to_original(self, boxes: Array) -> Array:
        return clip(rescale(boxes - self.corner * 2, self.fitted, self.original), self.original)
