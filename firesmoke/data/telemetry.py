"""Where a camera was and where it looked, from a photo's tags or a DJI flight log."""

import logging
import math
import re
from bisect import bisect_right
from dataclasses import dataclass, replace
from datetime import tzinfo
from pathlib import Path
from typing import Any

from firesmoke.data.frames import read_metadata
from firesmoke.data.times import parse_time
from firesmoke.errors import InputError
from firesmoke.files import read_text

log = logging.getLogger(__name__)

_NUMBER = r"([-+]?\d{1,9}(?:\.\d+)?)"
_CUE = re.compile(r"^(\d+):(\d\d):(\d\d)[,.](\d{3})\s*-->\s*(\d+):(\d\d):(\d\d)[,.](\d{3})", re.MULTILINE)
_FRESH_SECONDS = 2


@dataclass(frozen=True)
class Pose:
    """Angles are in degrees: yaw clockwise from north, pitch up from the horizon, and roll with the right side down."""

    latitude: float | None = None
    longitude: float | None = None
    height: float | None = None  # m above take-off
    yaw: float | None = None
    pitch: float | None = None
    roll: float | None = None
    focal_length: float | None = None  # mm, as on a frame whose long side is 36 mm
    age_seconds: float | None = None  # set where the log has no entry near the frame


def _is_fix(latitude: float | None, longitude: float | None) -> bool:
    """Without satellites, drones write zeros."""
    if latitude is None or longitude is None:
        return False
    return abs(latitude) <= 90 and abs(longitude) <= 180 and (latitude, longitude) != (0, 0)


def _find(pattern: str, text: str) -> float | None:
    match = re.search(pattern.replace("#", _NUMBER), text)
    return float(match[1]) if match else None


def _degrees(tags: dict[str, Any], name: str) -> float | None:
    try:
        value = sum(float(part) / 60**index for index, part in enumerate(tags[name]))
    except (KeyError, TypeError, ValueError, ZeroDivisionError):
        return None
    return -value if str(tags.get(f"{name}Ref", "")).upper().startswith(("S", "W")) else value


def pose_of_photo(file: str | bytes) -> Pose | None:
    tags = read_metadata(file)
    position = _degrees(tags, "GPSLatitude"), _degrees(tags, "GPSLongitude")
    if not _is_fix(*position):
        return None
    xmp = tags["xmp"].decode(errors="replace") if isinstance(tags["xmp"], bytes) else str(tags["xmp"])
    names = ("RelativeAltitude", "GimbalYawDegree", "GimbalPitchDegree", "GimbalRollDegree")
    height, *angles = (_find(rf"""drone-dji:{name}(?:=["']|>)#""", xmp) for name in names)
    # A picture that was turned afterwards no longer lies as the gimbal's angles say.
    yaw, pitch, roll = angles if tags["Orientation"] == 1 else (None, None, None)
    return Pose(*position, height, yaw, pitch, roll, _find("^#$", str(tags.get("FocalLengthIn35mmFilm"))) or None)


def _position(text: str) -> tuple[float | None, float | None]:
    # Each value needs its closing mark, or a log that was cut short would put the drone somewhere else.
    match = re.search(rf"(?:GPS|RTK) ?\( *{_NUMBER}, *{_NUMBER}, *[^,)]*?(M?) *\)", text)
    if not match:
        return _find(r"\[latitude *: *# *\]", text), _find(r"\[longt?itude *: *# *\]", text)
    first, second = float(match[1]), float(match[2])
    # Models that end the triple with an altitude in M put latitude first; those that count satellites, longitude.
    is_latitude_first = abs(second) > 90 or (bool(match[3]) and abs(first) <= 90)
    return (first, second) if is_latitude_first else (second, first)


def _pose_of_cue(text: str) -> Pose | None:
    if not _is_fix(*(position := _position(text))):
        return None
    height = _find(r"(?:rel_alt *: *|\bH |BAROMETER *[:(] *)#[\s\]mM)]", text)
    yaw, pitch, roll = (_find(rf"gb_{name} *: *#[\s\]]", text) for name in ("yaw", "pitch", "roll"))
    if angles := re.search(rf"G\.PRY \( *{_NUMBER}°?, *{_NUMBER}°?, *{_NUMBER}°?\)", text):
        pitch, roll, yaw = map(float, angles.groups())
    focal, zoom = _find(r"focal_len *: *#[\s\]]", text), _find(r"dzoom_ratio *: *#[\s\],]", text) or 1
    if focal:  # older models write whole tenths of a millimetre, and ten-thousandths of the zoom
        focal *= (1 if re.search(r"focal_len *: *\d+\.", text) else 0.1) * (zoom / 10_000 if zoom > 1000 else zoom)
    return Pose(*position, height, yaw, pitch, roll, focal or None)


class FlightLog:
    """The subtitles that a DJI drone writes beside its video."""

    def __init__(self, path: Path, zone: tzinfo | None = None) -> None:
        text = "\n".join(" ".join(line.split()) for line in read_text(path).splitlines())
        cues = list(_CUE.finditer(text))
        self.start: float | None = None  # of the video, in seconds since 1970
        self._entries: list[tuple[float, float, Pose]] = []
        for cue, following in zip(cues, [*cues[1:], None], strict=False):
            body, parts = text[cue.end() : following and following.start()] + "\n", list(map(int, cue.groups()))
            begin, end = (3600 * h + 60 * m + s + ms / 1000 for h, m, s, ms in (parts[:4], parts[4:]))
            if self.start is None and (taken := parse_time(body, zone)) is not None:
                self.start = taken - begin
            if pose := _pose_of_cue(body):
                self._entries.append((begin, end, pose))
        self._entries.sort(key=lambda entry: entry[0])
        if not self._entries:
            raise InputError(f"{path}: there is no GPS position in this flight log")

    def at(self, seconds: float) -> Pose:
        """The nearest entry. If that is stale, only its position is given, with its age."""
        index = bisect_right(self._entries, seconds, key=lambda entry: entry[0])
        age, pose = math.inf, Pose()
        for begin, end, candidate in self._entries[max(index - 1, 0) : index + 1]:
            if (distance := max(begin - seconds, seconds - end, 0)) <= age:
                age, pose = distance, candidate
        return pose if age <= _FRESH_SECONDS else replace(pose, yaw=None, pitch=None, age_seconds=round(age, 1))


def log_beside(video: str, zone: tzinfo | None = None) -> FlightLog | None:
    """A log that cannot be used costs the place, never the find."""
    for path in (Path(video).with_suffix(suffix) for suffix in (".SRT", ".srt", ".Srt")):
        if path.is_file():
            try:
                return FlightLog(path, zone)
            except InputError as error:
                log.warning("%s, so finds in its video have no place.", error)
                break
    return None
