"""What every source of frames gives."""

import os
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from zoneinfo import ZoneInfo

from firesmoke.addresses import is_address
from firesmoke.config import CameraConfig
from firesmoke.data.frames import Frame
from firesmoke.data.telemetry import Pose

STILLS_PERIOD = 60.0  # s; cameras that give stills mostly take one a minute


@dataclass(frozen=True)
class Shot:
    """A frame that is not yet converted, since most of a busy stream's are dropped. Its `seconds` count from 1970."""

    read: Callable[[], Frame]
    pose: Callable[[], Pose | None] = lambda: None
    was_on_disk: bool = False  # before this run began, so an earlier run may have searched it


class Feed(ABC):
    is_live = False  # it never ends, and is judged by the clock on the wall
    drops_frames = False  # its frames keep coming, whether they are taken or not
    polls = False  # it may give the same picture twice without having frozen
    usual_period = 0.0  # a first guess at the seconds between frames

    def __init__(self, camera: CameraConfig, read_size: int | None) -> None:
        self.camera, self.source, self.read_size = camera, str(camera.source), read_size
        self.zone = ZoneInfo(camera.zone) if camera.zone else None
        self.least_gap = 1 / camera.max_fps if camera.max_fps else 0
        # What a restart recognises the source by. An address is never stored.
        self.recording = "" if is_address(self.source) else os.path.abspath(self.source)
        self.trouble = ""  # why the last attempt gave no frame; free of secrets

    @abstractmethod
    def shots(self, stop: threading.Event) -> Iterator[Shot]:
        """In order, until the source ends or `stop` is set."""
