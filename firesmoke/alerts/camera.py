"""One camera: its frames in, its events out."""

import math
import threading
import time
import uuid
from collections import deque
from collections.abc import Callable
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

import numpy as np

from firesmoke.alerts.evidence import Evidence
from firesmoke.alerts.health import Observer, Pulse
from firesmoke.alerts.masks import unmasked
from firesmoke.alerts.outbox import Event
from firesmoke.alerts.place import focal_length_of, locate
from firesmoke.alerts.tracks import WEAK_SHARE, Rule, Track, Tracker
from firesmoke.data.feeds.feed import Feed, Shot
from firesmoke.data.frames import Frame, UnreadableImageError
from firesmoke.data.motion import LEAST_LAG, History
from firesmoke.data.telemetry import Pose
from firesmoke.data.times import iso_time
from firesmoke.detections import Detections
from firesmoke.inference.detector import Detector
from firesmoke.reports.drawing import draw_detections

Publish = Callable[[str, dict[str, Any], list[Event]], None]  # a camera's name, its state and its new events
_EVIDENCE_FRAMES, _SAVE_SECONDS = 4, 2
_NEVER = (math.inf, -math.inf)
_STORED = ("incident", "first_seen", "confidence", "shows_in_dark")


def _widened(span: tuple[float, ...], seconds: float) -> tuple[float, float]:
    return min(span[0], seconds), max(span[1], seconds)


def new_id(seconds: float) -> str:
    return f"{datetime.fromtimestamp(seconds, UTC):%Y%m%dT%H%M%SZ}-{uuid.uuid4().hex[:12]}"


class Camera:
    def __init__(
        self,
        feed: Feed,
        detector: Detector,
        classes: tuple[str, ...],
        evidence: Evidence,
        state: dict[str, Any],
        publish: Publish,
    ) -> None:
        """`state` is what an earlier run last published."""
        # Another recording's open alarm must not pass for this one's fire.
        state = state if state.get("recording") == feed.recording else {}
        self.feed, self.config, self.name = feed, feed.camera, feed.camera.name
        self._detector, self._classes, self._evidence, self._publish = detector, classes, evidence, publish
        self.rule = Rule.of(self.config, detector.threshold, detector.uses_motion)
        tracks = [
            Track(np.array(own["box"]), set(own["classes"]), is_open=True, **{name: own[name] for name in _STORED})
            for own in state.get("alarms", ())
        ]
        self._tracker = Tracker(self.rule, tracks, state.get("size") and tuple(state["size"]))
        self._blindness: str | None = state.get("blindness")  # the incident, while it lasts
        # Files are read again after a restart, and what an earlier run dealt with must not be announced twice.
        self._done_before = self._done = tuple(state.get("done") or _NEVER)
        self._last_seconds: float | None = None

        self._observer, self._history = Observer(detector.uses_motion), History(detector.read_size)
        self.pulse = Pulse(self.config, feed, detector.uses_motion)
        self._recent: deque[Frame] = deque(maxlen=_EVIDENCE_FRAMES)
        self._lock, self._saved_at, self._has_moved = threading.Lock(), 0.0, False
        self.trouble, self.frames, self.skipped, self.has_ended = "", 0, 0, False
        self._span = _NEVER

    def look(self, shot: Shot) -> None:
        frame = shot.read()
        frame = self._history.add(frame) if self._detector.uses_motion else frame
        if shot.was_on_disk and self._done_before[0] <= frame.seconds <= self._done_before[1]:
            self.skipped += 1
            return
        (found,) = self._detector.candidates([frame], max(WEAK_SHARE * self.rule.threshold, 1e-4))
        seen = self._observer.observe(frame, unmasked(found.named(self._classes), self.config.masks, frame.size))
        with self._lock:
            self.trouble, patience = self._observer.trouble, self.pulse.patience
            self._has_moved |= seen.shift is None or bool(np.abs(seen.shift).max() > 0.02)
            events = self._health(frame.seconds, patience)
            # A picture that was fetched twice is one sighting.
            if not (self._observer.is_repeat and (self.feed.polls or frame.seconds == self._last_seconds)):
                self._recent.appendleft(frame)
                opened, cleared = self._tracker.update(seen, patience)
                events += [self._alarm(track, frame, shot) for track in opened]
                events += [self._event("cleared", track.incident, frame.seconds) for track in cleared]
            if self._observer.was_searched:
                self.frames += 1
                self._span = _widened(self._span, frame.seconds)
            self._done, self._last_seconds = _widened(self._done, frame.seconds), frame.seconds
            if events or (self._open_tracks() and time.monotonic() - self._saved_at > _SAVE_SECONDS):
                self._save(events)

    def _health(self, seconds: float, patience: float) -> list[Event]:
        events, since = [], self.pulse.seen_until
        if not self.feed.is_live and not self._blindness and since is not None and seconds - since > patience:
            is_gap = not self.trouble or seconds - (self._last_seconds or since) > patience
            events.append(
                self._go_blind(since + patience, "there is a gap in the recording" if is_gap else self.trouble)
            )
        if not self.trouble:
            self.pulse.beat(seconds)
            if self._blindness:
                events.append(self._event("recovered", self._blindness, seconds))
                self._blindness = None
        elif since is None and not self.feed.is_live:
            self.pulse.seen_until = seconds
        return events

    def check_pulse(self) -> None:
        """Called by a timer, since a dead camera or a stuck model calls nothing."""
        if self.feed.is_live and self._lock.acquire(blocking=False):
            try:
                if not self._blindness and self.pulse.age > self.pulse.patience:
                    self._save([self._go_blind(time.time(), self.feed.trouble or self.trouble or "no frame has come")])
            finally:
                self._lock.release()

    def _go_blind(self, seconds: float, reason: str) -> Event:
        self._blindness, since = new_id(seconds), self.pulse.seen_until
        last_seen = since and iso_time(since, self.feed.zone)
        return self._event("blind", self._blindness, seconds) | {"reason": reason, "last_frame": last_seen}

    def _event(self, kind: str, incident: str, seconds: float) -> Event:
        when = iso_time(seconds, self.feed.zone)
        return {"id": new_id(seconds), "incident": incident, "kind": kind, "camera": self.name, "time": when}

    def _alarm(self, track: Track, frame: Frame, shot: Shot) -> Event:
        track.incident, names = new_id(frame.seconds), (" + ".join(sorted(track.classes)),)
        marked = Detections(track.box[None], np.array([track.confidence]), np.zeros(1, int), names)
        frames = [*self._recent, *(old for own in self._recent for old in own.earlier)]
        place = locate(self._pose(shot), track.box, frame.size)
        if place and self._has_moved and self.config.heading is not None:
            place["camera_has_moved"] = True  # so the heading may no longer hold
        return self._event("alarm", track.incident, frame.seconds) | {
            "first_seen": iso_time(track.first_seen, self.feed.zone),
            "classes": sorted(track.classes),
            "score": round(track.confidence, 4),
            "box": track.box.round(1).tolist(),
            "frame_size": list(frame.size),
            "place": place,
            **self._evidence.keep(track.incident, draw_detections(frame, marked), frames),
        }

    def _pose(self, shot: Shot) -> Pose:
        config = self.config
        try:
            pose = shot.pose() or Pose()
        except UnreadableImageError:  # the file has gone since
            pose = Pose()
        if config.latitude is not None:
            pose = replace(pose, latitude=config.latitude, longitude=config.longitude)
        if config.heading is not None and config.field_of_view:
            pose = replace(pose, yaw=config.heading, focal_length=focal_length_of(config.field_of_view))
        return pose

    def _open_tracks(self) -> list[Track]:
        return [track for track in self._tracker.tracks if track.is_open]

    def _save(self, events: list[Event]) -> None:
        alarms = [
            {"box": track.box.tolist(), "classes": sorted(track.classes)}
            | {name: getattr(track, name) for name in _STORED}
            for track in self._open_tracks()
        ]
        state: dict[str, Any] = {"alarms": alarms, "size": self._tracker.size, "blindness": self._blindness}
        state |= {"recording": self.feed.recording, "done": None if self._done == _NEVER else self._done}
        self._saved_at = time.monotonic()
        self._publish(self.name, state, events)

    def finish(self) -> None:
        """An open alarm stays open: the end of a source says nothing about its fire."""
        with self._lock:
            self.has_ended = True
            if self.feed.is_live or not self.shortfall():  # or the next run would pass over it in silence
                self._save([])

    def shortfall(self) -> str | None:
        """Why this source could never have raised an alarm."""
        rule, seconds = self.rule, max(self._span[1] - self._span[0], 0)
        if self.skipped or (self.frames >= rule.confirm_frames and seconds >= rule.confirm_seconds - 1e-3):
            return None
        motion = f", each {LEAST_LAG} s or more after an earlier frame of the same view" * self._detector.uses_motion
        return (
            f"{self.name} is too short ever to alarm: it has {self.frames} usable frame(s) over {seconds:.1f} s, "
            f"and an alarm needs {rule.confirm_frames} over {rule.confirm_seconds:g} s{motion}. "
            "For a time-lapse, give --interval"
        )

    def status(self) -> dict[str, Any]:
        states = {"ended": self.has_ended, "blind": self._blindness, "watching": self.frames, "starting": True}
        return {
            "camera": self.name,
            "state": next(state for state, holds in states.items() if holds),
            "age_seconds": round(self.pulse.age, 1),
            "frames": self.frames,
            "open_alarms": [track.incident for track in self._open_tracks()],
        }
