"""The pictures behind each alarm, under a cap."""

import logging
import os
import re
import shutil
import threading
from collections.abc import Iterable
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from firesmoke.boxes import Array
from firesmoke.data.frames import Frame, read_frame
from firesmoke.files import OUTPUT_MARK, write_file
from firesmoke.reports.drawing import to_jpeg

log = logging.getLogger(__name__)

_INCIDENT = re.compile(r"\d{8}T\d{6}Z-[0-9a-f]{12}")
_LEAST_FREE_BYTES = 16 * 2**20  # left for the events


class Evidence:
    """`evidence/INCIDENT/` holds only undrawn frames, so it is a dataset as it stands; `drawn/` has the marked one."""

    def __init__(self, folder: Path, megabytes: float) -> None:
        self._folder, self._cap, self._lock = folder, megabytes * 1e6, threading.Lock()
        files = [*folder.glob("evidence/*/*.jpg"), *folder.glob("drawn/*.jpg")]
        self._sizes: dict[str, int] = {}  # by incident, oldest first
        for file in sorted(files, key=os.path.getmtime):
            if _INCIDENT.fullmatch(incident := file.stem if file.parent == folder / "drawn" else file.parent.name):
                self._sizes[incident] = self._sizes.get(incident, 0) + file.stat().st_size

    def keep(self, incident: str, drawn: Array, frames: Iterable[Frame]) -> dict[str, Any]:
        """Writes what fits, in the order given, and returns the paths for the event. It never fails."""
        pictures = {f"drawn/{incident}.jpg": drawn}
        for frame in frames:
            stamp = datetime.fromtimestamp(frame.seconds, UTC).strftime("%Y%m%dT%H%M%S.%f")[:-3]
            pictures.setdefault(f"evidence/{incident}/{stamp}Z.jpg", read_frame(frame.pixels).pixels)
        written = []
        try:
            for name, pixels in pictures.items():
                content = to_jpeg(pixels, 95)
                with self._lock:
                    if not self._make_room(incident, len(content)):
                        break
                    # The mark keeps these from being watched, where a source holds this folder.
                    write_file(self._folder / name.partition("/")[0] / OUTPUT_MARK, "", durable=False)
                    write_file(self._folder / name, content, durable=False)
                    self._sizes[incident] = self._sizes.get(incident, 0) + len(content)
                written.append(name)
        except OSError as error:
            log.warning("An alarm's evidence is incomplete: %s.", error.strerror)
        return {"picture": written[0] if written else None, "frames": written[1:]}

    def _make_room(self, incident: str, size: int) -> bool:
        if self._sizes.get(incident, 0) + size > self._cap:
            return False
        if shutil.disk_usage(self._folder).free < size + _LEAST_FREE_BYTES:
            return False
        while sum(self._sizes.values()) + size > self._cap:
            del self._sizes[oldest := next(name for name in self._sizes if name != incident)]
            shutil.rmtree(self._folder / "evidence" / oldest, ignore_errors=True)
            (self._folder / "drawn" / f"{oldest}.jpg").unlink(missing_ok=True)
        return True
