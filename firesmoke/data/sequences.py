"""A dataset's frames in time order, labelled or not. A sequence is one camera's frames in one folder."""

import os
import threading
from bisect import bisect_left
from collections import defaultdict
from contextlib import suppress
from dataclasses import replace
from datetime import UTC
from functools import lru_cache

from firesmoke.data.frames import Frame, UnreadableImageError, is_image, read_frame
from firesmoke.data.motion import HISTORY_SECONDS, as_history, choose_earlier
from firesmoke.data.times import name_before_time, time_of_image
from firesmoke.errors import InputError

Timeline = list[tuple[float, str]]  # seconds and path


class Sequences:
    """Only differences of time matter here, so a time without an offset is read as UTC."""

    def __init__(self, read_size: int | None) -> None:
        self._read_size, self._lock = read_size, threading.Lock()
        self._folders: dict[str, dict[str, Timeline]] = {}
        self._decoded = lru_cache(8)(self._decode)
        self._history = lru_cache(64)(lambda seconds, path: as_history(self._decoded(seconds, path), read_size))

    def in_folder(self, folder: str) -> dict[str, Timeline]:
        """By the part of the name that comes before the time."""
        with self._lock:
            if folder not in self._folders:
                timelines = defaultdict(list)
                for name in os.listdir(folder):
                    path = os.path.join(folder, name)
                    with suppress(UnreadableImageError):
                        if is_image(name) and name[0] != "." and (seconds := time_of_image(path, UTC)) is not None:
                            timelines[name_before_time(name)].append((seconds, path))
                self._folders[folder] = {name: sorted(timeline) for name, timeline in timelines.items()}
            return self._folders[folder]

    def _decode(self, seconds: float, path: str) -> Frame:
        return replace(read_frame(path, self._read_size), seconds=seconds)

    def read(self, path: str, since: float = float("-inf")) -> Frame:
        """The frame with its time and its earlier frames, none from before `since`."""
        if (now := time_of_image(path, UTC)) is None:
            raise InputError(f"{path}: motion needs each frame's time, in its name (20190925T194002.jpg) or its EXIF")
        timeline = self.in_folder(os.path.dirname(path))[name_before_time(path)]
        first, stop = (bisect_left(timeline, (time, "")) for time in (max(now - HISTORY_SECONDS, since), now))
        recent, earlier = timeline[first:stop], []
        for index in choose_earlier([seconds for seconds, _ in recent], now):
            with suppress(UnreadableImageError):  # it is named where it is itself a sample
                earlier.append(self._history(*recent[index]))
        return replace(self._decoded(now, path), earlier=tuple(earlier))
