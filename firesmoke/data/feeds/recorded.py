"""Video files, and folders of frames that are replayed or followed."""

import os
import re
import threading
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import pairwise

from firesmoke.config import CameraConfig
from firesmoke.data.feeds.feed import STILLS_PERIOD, Feed, Shot
from firesmoke.data.frames import Frame, UnreadableImageError, is_image, read_frame
from firesmoke.data.telemetry import log_beside, pose_of_photo
from firesmoke.data.times import name_before_time, parse_time, time_of_image
from firesmoke.data.video import creation_time, read_video
from firesmoke.errors import InputError
from firesmoke.files import walk

_BACKLOG = 25  # frames; older ones that arrive together are stale


class VideoFeed(Feed):
    def __init__(self, camera: CameraConfig, read_size: int | None) -> None:
        super().__init__(camera, read_size)
        self.log, created = log_beside(self.source, self.zone), creation_time(self.source)
        self.start = (
            (self.log and self.log.start)
            or parse_time(os.path.basename(self.source), self.zone)
            or parse_time(created, self.zone)
            or os.path.getmtime(self.source)
        )
        self.recording += f" from {self.start}"  # cards reuse their files' names

    def shots(self, stop: threading.Event) -> Iterator[Shot]:
        interval = self.camera.interval
        for index, frame in enumerate(read_video(self.source, 0 if interval else self.least_gap)):
            read = partial(replace, frame, seconds=self.start + (index * interval if interval else frame.seconds))
            yield Shot(read, partial(self.log.at, frame.seconds) if self.log else lambda: None, was_on_disk=True)


def _by_number(path: str) -> list[str]:
    """Sorts `frame9` before `frame10`."""
    return [part.zfill(20) if part.isdecimal() else part for part in re.split(r"(\d+)", path)]


class _Folder(Feed):
    usual_period = STILLS_PERIOD

    def _time_of(self, path: str) -> float | None:
        with suppress(UnreadableImageError):
            return time_of_image(path, self.zone)
        return None

    def _shot(self, seconds: float, path: str, was_on_disk: bool = True) -> Shot:
        def read() -> Frame:
            return replace(read_frame(path, self.read_size), seconds=seconds)

        return Shot(read, partial(pose_of_photo, path), was_on_disk)

    def _refuse_mixture(self, timeline: list[tuple[float, str]]) -> None:
        spans = defaultdict(list)
        for seconds, path in timeline:
            # A counter before the time tells no cameras apart, and leaves each span a single frame.
            spans[os.path.dirname(path), name_before_time(path)].append((seconds, path))
        for first, second in pairwise(sorted(spans.values())):
            if second[0][0] < first[-1][0]:
                raise InputError(
                    f"{self.source} seems to hold several cameras, as the times of {first[-1][1]} and {second[0][1]} "
                    "and their neighbours overlap; give each camera's folder as a source of its own"
                )


class FolderReplay(_Folder):
    def __init__(self, camera: CameraConfig, read_size: int | None) -> None:
        super().__init__(camera, read_size)
        if not (paths := sorted(filter(is_image, walk(self.source)), key=_by_number)):
            raise InputError(f"{self.source}: there are no images in this folder; --follow waits for some")
        times = {path: self._time_of(path) for path in paths}
        timeline = sorted(((s, path) for path, s in times.items() if s is not None), key=lambda entry: entry[0])
        self._refuse_mixture(timeline)
        untimed = [path for path in paths if times[path] is None]
        if camera.interval:
            start = timeline[0][0] if timeline else os.path.getmtime(paths[0])
            paths = paths if untimed else [path for _, path in timeline]
            timeline, untimed = [(start + index * camera.interval, path) for index, path in enumerate(paths)], []
        for path in untimed:
            with suppress(UnreadableImageError):  # a damaged file is named in its turn
                read_frame(path, 64)
                raise InputError(
                    f"{path} has no time in its name (20190925T194002Z.jpg) or EXIF; give the frames' --interval"
                )
        self.timeline = [*((0.0, path) for path in untimed), *timeline]

    def shots(self, stop: threading.Event) -> Iterator[Shot]:
        return (self._shot(*entry) for entry in self.timeline)


class FolderFollow(_Folder):
    is_live = True

    def __init__(self, camera: CameraConfig, read_size: int | None) -> None:
        super().__init__(camera, read_size)
        self._seen: dict[str, tuple[float, int]] = {}
        self._waiting = self._news()
        self._refuse_mixture(self._waiting)

    def _news(self) -> list[tuple[float, str]]:
        """A file counts as new whenever it changes, so one that was still being uploaded gets another turn."""
        present = {}
        for path in filter(is_image, walk(self.source) if os.path.isdir(self.source) else ()):
            with suppress(OSError):
                status = os.stat(path)
                present[path] = status.st_mtime, status.st_size
        new = [path for path in present if present[path] != self._seen.get(path)]
        self._seen, self.trouble = present, "" if os.path.isdir(self.source) else "the folder is gone"
        return sorted((self._time_of(path) or present[path][0], path) for path in new)[-_BACKLOG:]

    def shots(self, stop: threading.Event) -> Iterator[Shot]:
        listing_seconds = 0.0
        yield from (self._shot(*entry) for entry in self._waiting)
        while not stop.wait(max(0.25, 10 * listing_seconds)):
            started, news = time.thread_time(), self._news()
            listing_seconds = time.thread_time() - started
            yield from (self._shot(*entry, was_on_disk=False) for entry in news)
