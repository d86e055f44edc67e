"""Following detections over time: one alarm a fire, and then its clearing."""

import math
from collections import deque
from dataclasses import dataclass, field, fields, replace

import numpy as np

from firesmoke.boxes import Array, Size, area, intersection, iou, rescale
from firesmoke.config import AlarmOptions, CameraConfig
from firesmoke.detections import Detections

WEAK_SHARE = 0.25  # of the threshold: weaker candidates are not read
_HOLDING_SHARE = 0.5  # of the threshold, which keeps an alarm open
_REACH = 0.03  # of the frame's long side: boxes this close are one fire


@dataclass(frozen=True)
class Rule:
    """Each limit is both a count and a time, so that it holds at 30 frames a second and at one a minute."""

    threshold: float
    confirm_frames: int = 3
    confirm_seconds: float = 1.0
    clear_seconds: float = 300.0

    @classmethod
    def of(cls, settings: AlarmOptions | CameraConfig, threshold: float, uses_motion: bool) -> "Rule":
        """The settings that were given, and defaults for the rest."""
        # A motion model's input changes by the minute, so the frames of one second are a single opinion.
        default = cls(threshold, confirm_seconds=100) if uses_motion else cls(threshold)
        given = {own.name: getattr(settings, own.name, None) for own in fields(cls)}
        return replace(default, **{name: value for name, value in given.items() if value is not None})


@dataclass(eq=False)
class Track:
    box: Array
    classes: set[str] = field(default_factory=set)
    sightings: deque[tuple[float, float]] = field(default_factory=deque)  # seconds and score, within the window
    first_seen: float = 0.0
    confidence: float = 0.0
    is_open: bool = False
    incident: str = ""  # the caller's name for its alarm
    shows_in_dark: bool = False
    unseen_seconds: float = 0.0
    unseen_frames: int = 0


@dataclass(frozen=True)
class Observation:
    """What one frame showed."""

    seconds: float
    size: Size
    found: Detections
    shift: Array | None  # of the scene since the last frame, as shares of the sides; None for another scene
    is_dark: bool = False
    is_evidence: bool = True  # of absence: false for a frozen picture, or a frame that could not be searched in full


@dataclass
class _Sighting:
    box: Array
    score: float
    classes: set[str]


def _union(boxes: Array) -> Array:
    return np.concatenate([boxes[:, :2].min(0), boxes[:, 2:].max(0)])


def _touching(box: Array, boxes: Array, reach: float) -> Array:
    return intersection(box + reach * np.array([-1, -1, 1, 1]), boxes.reshape(-1, 4)) > 0


def _sightings(found: Detections, threshold: float, reach: float) -> list[_Sighting]:
    """One for each group of touching boxes. A weak box joins no groups, or a faint cloud would make two fires one."""
    free, strong, names, result = np.ones(len(found), bool), found.scores >= threshold, found.classes, []
    while free.any():
        group, near = [int(free.argmax())], np.zeros(len(found), bool)
        for member in group:
            near |= _touching(found.boxes[member], found.boxes, reach)
            group += [index for index in np.flatnonzero(near & free & strong).tolist() if index not in group]
        free &= ~near
        free[group] = False
        result.append(_Sighting(_union(found.boxes[group]), float(found.scores[group[0]]), set(names[group].tolist())))
    return result


class Tracker:
    def __init__(self, rule: Rule, tracks: list[Track] | None = None, size: Size | None = None) -> None:
        self.rule, self.tracks, self.size = rule, tracks or [], size
        self._window: deque[float] = deque()  # the times of the recent frames

    def update(self, seen: Observation, longest_gap: float = math.inf) -> tuple[list[Track], list[Track]]:
        """The tracks whose alarms this frame opens, and those that it clears. A longer gap is time not watched."""
        elapsed = seen.seconds - self._window[-1] if self._window else 0
        if elapsed < 0:  # the camera's clock was set back
            self._window.clear()
            self.tracks = [track for track in self.tracks if track.is_open]
        self._advance(seen)
        sighted = self._match(seen)

        opened, cleared, rule = [], [], self.rule
        for track in self.tracks:
            if not track.is_open:
                track.confidence = self._confidence(track)
                if track in sighted and track.confidence >= max(rule.threshold * (1 - 1e-9), 1e-9):
                    track.is_open = True
                    opened.append(track)
            elif track in sighted and track.sightings[-1][1] >= _HOLDING_SHARE * rule.threshold:
                track.unseen_seconds = track.unseen_frames = 0
            elif seen.is_evidence and (track.shows_in_dark or not seen.is_dark):  # night hides smoke; it ends no fire
                track.unseen_seconds += elapsed if 0 <= elapsed <= longest_gap else 0
                track.unseen_frames += 1
                if track.unseen_seconds >= rule.clear_seconds and track.unseen_frames >= 2 * rule.confirm_frames:
                    cleared.append(track)
        self.tracks = [track for track in self.tracks if (track.is_open or track.sightings) and track not in cleared]
        return opened, cleared

    def _advance(self, seen: Observation) -> None:
        window, rule = self._window, self.rule
        window.append(seen.seconds)
        while len(window) > 2 * rule.confirm_frames and seen.seconds - window[0] >= 2 * rule.confirm_seconds:
            window.popleft()
        for track in self.tracks:
            track.box = rescale(track.box, self.size or seen.size, seen.size)
            if seen.shift is not None:
                track.box += np.tile(seen.shift * seen.size, 2)
            while track.sightings and not window[0] <= track.sightings[0][0] <= seen.seconds:
                track.sightings.popleft()
        self.size = seen.size

    def _match(self, seen: Observation) -> set[Track]:
        threshold, reach, sighted = self.rule.threshold, _REACH * max(seen.size), set[Track]()
        earlier, boxes = list(self.tracks), np.array([track.box for track in self.tracks])
        for sighting in _sightings(seen.found.above(WEAK_SHARE * threshold), threshold, reach):
            near = [earlier[index] for index in np.flatnonzero(_touching(sighting.box, boxes, reach))]
            # Fires that grow together both stay open, and neither is announced again.
            owners = [track for track in near if track.is_open]
            if not owners:
                waiting = [track for track in near if track not in sighted]
                owners = sorted(waiting, key=lambda track: -iou(track.box, sighting.box))[:1]
            if not owners:
                self.tracks += (owners := [Track(sighting.box, first_seen=seen.seconds)])
            for track in set(owners) - sighted:
                is_strong = sighting.score >= threshold
                if is_strong or not track.is_open or iou(track.box, sighting.box) > 0.3:
                    track.box = sighting.box.astype(float)
                elif area(sighting.box) > area(track.box):
                    continue  # a faint wide box says little about what lies within it
                track.sightings.append((seen.seconds, sighting.score))
                track.classes |= sighting.classes
                track.shows_in_dark |= seen.is_dark and is_strong
                sighted.add(track)
        return sighted

    def _confidence(self, track: Track) -> float:
        """The geometric mean of the better half of the window's scores: one strong frame cannot carry weak ones."""
        needed, sightings = max(self.rule.confirm_frames, len(self._window) // 2), track.sightings
        if len(sightings) < needed or sightings[-1][0] - track.first_seen < self.rule.confirm_seconds - 1e-3:
            return 0.0
        return math.prod(score ** (1 / needed) for score in sorted(score for _, score in sightings)[-needed:])
