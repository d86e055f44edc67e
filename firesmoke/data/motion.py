"""What changed in a fixed camera's view, as a picture that a network takes in place of RGB.

Stored motion models depend on every constant here, so a change needs a new format version.
"""

import math
from collections import deque
from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np

from firesmoke.boxes import Array
from firesmoke.data.frames import Frame
from firesmoke.data.letterbox import GREY, fitted_size, resize
from firesmoke.data.shift import landmarks, to_grey, view_shift

LAGS = (120, 360, 600, 840, 1080, 1320)  # s; the first shows what moves, and the rest the view before the plume
LEAST_LAG, HISTORY_SECONDS = 30, LAGS[-1] + 120
GAIN, _LARGEST_SHIFT = 5, 0.01


def choose_earlier(times: Sequence[float], now: float) -> list[int]:
    """Of earlier frames' times, those nearest to the lags, newest first. A short history gives fewer."""
    ages = now - np.array(times)
    usable = np.flatnonzero((ages >= LEAST_LAG) & (ages <= HISTORY_SECONDS))
    nearest = (int(usable[np.abs(ages[usable] - lag).argmin()]) for lag in LAGS if len(usable))
    return list(dict.fromkeys(nearest))


def as_history(frame: Frame, long_side: int | None) -> Frame:
    """All of a frame that a later one needs."""
    pixels = resize(frame.pixels, fitted_size(frame.size, long_side)) if long_side else frame.pixels
    return replace(frame, pixels=to_grey(pixels), earlier=())


def same_view(frame: Frame) -> list[Frame]:
    """The earlier frames that show what this one shows."""
    now, kept = landmarks(frame.pixels), []
    for old in frame.earlier:
        if math.isclose(old.size[0] / old.size[1], frame.size[0] / frame.size[1], rel_tol=_LARGEST_SHIFT):
            shift = view_shift(landmarks(old.pixels), now)
            if shift is not None and np.abs(shift).max() <= _LARGEST_SHIFT:
                kept.append(old)
    return kept


def _median(images: list[Array]) -> Array:
    """By exchanges of whole images, which for a few is many times faster than NumPy's."""
    for step in range(len(images)):
        for index in range(step % 2, len(images) - 1, 2):
            pair = images[index : index + 2]
            images[index : index + 2] = np.minimum(*pair), np.maximum(*pair)
    return cv2.addWeighted(images[len(images) // 2], 0.5, images[(len(images) - 1) // 2], 0.5, 0)


def _change(now: Array, before: Array) -> Array:
    difference: Array = cv2.subtract(now, before, dtype=cv2.CV_32F)
    height, width = difference.shape
    # Exposure and haze change the whole view. A median follows them without ringing around a plume.
    coarse = cv2.resize(difference, (-(-width // 40), -(-height // 24)), interpolation=cv2.INTER_AREA)
    difference -= cv2.resize(cv2.medianBlur(coarse, 5), (width, height))
    return cv2.addWeighted(difference, GAIN, difference, 0, GREY, dtype=cv2.CV_8U)


def motion_picture(pixels: Array, frame: Frame) -> Array:
    """Grey, its change since two minutes ago, and its change from the median of older frames. `GREY` is no change."""
    now = to_grey(pixels)
    earlier = [resize(to_grey(old.pixels), (now.shape[1], now.shape[0])) for old in same_view(frame)] or [now]
    return cv2.merge([now, _change(now, earlier[0]), _change(now, _median(earlier[1:] or earlier))])


class History:
    """One camera's recent frames, thinned to one a minute or so. The caller of a motion model keeps it."""

    def __init__(self, long_side: int | None = None) -> None:
        self._long_side, self._kept = long_side, deque[Frame]()

    def add(self, frame: Frame) -> Frame:
        """Takes frames in order, each with its `seconds`, and returns the frame with its `earlier` ones."""
        kept = self._kept
        while kept and kept[-1].seconds > frame.seconds:  # the camera's clock was set back
            kept.pop()
        while kept and frame.seconds - kept[0].seconds > HISTORY_SECONDS:
            kept.popleft()
        earlier = tuple(kept[index] for index in choose_earlier([old.seconds for old in kept], frame.seconds))
        if not kept or frame.seconds - kept[-1].seconds >= 45:
            kept.append(as_history(frame, self._long_side))
        return replace(frame, earlier=earlier)
