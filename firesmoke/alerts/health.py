"""Telling whether a camera still sees."""

import statistics
import time
import zlib
from collections import deque

import numpy as np

from firesmoke.alerts.tracks import Observation
from firesmoke.boxes import Array
from firesmoke.config import CameraConfig
from firesmoke.data.feeds.feed import Feed
from firesmoke.data.frames import Frame
from firesmoke.data.motion import LEAST_LAG, same_view
from firesmoke.data.shift import STILL, landmarks, view_shift
from firesmoke.detections import Detections

_DARK = 30  # the mean of a frame's bytes
_LEAST_PATIENCE, _MISSED_FRAMES = 30.0, 5


def patience_for(period: float) -> float:
    """The silence that makes a camera blind, if its frames are `period` seconds apart."""
    return max(_LEAST_PATIENCE, _MISSED_FRAMES * period)


class Observer:
    """Compares each frame with the last, to say how the view moved and whether the picture is frozen."""

    def __init__(self, uses_motion: bool) -> None:
        self._uses_motion, self._checksum = uses_motion, -1
        self._landmarks: Array | None = None
        self.is_repeat = self.was_searched = False
        self.trouble = ""  # why the last frame is no evidence

    def observe(self, frame: Frame, found: Detections) -> Observation:
        marks, checksum = landmarks(frame.pixels), zlib.crc32(np.ascontiguousarray(frame.pixels).data)
        shift = STILL if self._landmarks is None else view_shift(self._landmarks, marks)
        is_dark = bool(frame.pixels[::8, ::8].mean() < _DARK)
        self.is_repeat, self._landmarks, self._checksum = checksum == self._checksum, marks, checksum
        self.was_searched = not self._uses_motion or bool(same_view(frame))
        if self.is_repeat and not is_dark:  # a black night repeats itself exactly
            self.trouble = "the picture is frozen"
        elif not self.was_searched:
            self.trouble = "the motion model has no earlier frame of this view"
        elif shift is None:  # while that lasts, no fire is seen often enough for an alarm
            self.trouble = "each frame shows another scene"
        else:
            self.trouble = ""
        return Observation(frame.seconds, frame.size, found, shift, is_dark, is_evidence=not self.trouble)


class Pulse:
    """When a camera last gave a frame worth having, and how long the next may take."""

    def __init__(self, camera: CameraConfig, feed: Feed, uses_motion: bool) -> None:
        self._camera, self._feed, self._gaps = camera, feed, deque[float](maxlen=15)
        self._least = 4 * LEAST_LAG * uses_motion  # its history must fill first
        self.beat_at = time.monotonic()
        self.seen_until: float | None = None  # the capture time of the last good frame

    @property
    def patience(self) -> float:
        gaps = tuple(self._gaps) if len(self._gaps) >= 3 else ()  # a first burst of frames says little
        period = max(self._camera.interval or 0, statistics.median(gaps or [self._feed.usual_period]))
        return self._camera.blind_seconds or max(self._least, patience_for(period))

    @property
    def age(self) -> float:
        return time.monotonic() - self.beat_at

    def beat(self, seconds: float) -> None:
        if self.seen_until is not None and seconds > self.seen_until:
            self._gaps.append(seconds - self.seen_until)
        self.beat_at, self.seen_until = time.monotonic(), seconds
