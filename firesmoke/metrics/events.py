"""Alarms against what really happened: fires found, minutes to find them, and false alarms."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from firesmoke.boxes import Array, area, intersection, iou

Alarm = tuple[float, Array]  # its time in seconds, and its box
LOOSE_IOU = 0.1  # a plume has no clear outline, and careful labels of one agree at only 0.5 to 0.75


@dataclass(frozen=True)
class Course:
    """What happened in one sequence."""

    start: float
    end: float
    ignition: float | None
    box_times: Array  # (N,) the time of each labelled box
    boxes: Array

    @property
    def clear_seconds(self) -> float:
        return max(min(self.end, self.end if self.ignition is None else self.ignition) - self.start, 0)

    @property
    def has_fire(self) -> bool:
        """A fire without a box cannot be told from a false alarm, and is not scored."""
        return self.ignition is not None and len(self.boxes) > 0

    def is_on_plume(self, alarm: Alarm) -> bool:
        """Against the boxes nearest in time, which for an early alarm are the first. A young plume lies within them."""
        seconds, box = alarm
        distance = np.abs(self.box_times - seconds)
        plumes = self.boxes[distance == distance.min()]
        return bool(((iou(box, plumes) >= LOOSE_IOU) | (intersection(box, plumes) > area(box) / 2)).any())


def score_alarms(courses: Sequence[Course], alarms: Sequence[Sequence[Alarm]]) -> dict[str, Any]:
    """`minutes` has an entry for each fire, None where it was missed."""
    minutes: list[float | None] = []
    false = off_plume = repeated = 0
    for course, own in zip(courses, alarms, strict=True):
        late = [alarm for alarm in own if course.ignition is not None and alarm[0] >= course.ignition]
        false += len(own) - len(late)
        if course.has_fire and course.ignition is not None:
            hits = [alarm[0] for alarm in late if course.is_on_plume(alarm)]
            minutes.append((min(hits) - course.ignition) / 60 if hits else None)
            off_plume, repeated = off_plume + len(late) - len(hits), repeated + len(hits[1:])
    found, days = [m for m in minutes if m is not None], sum(course.clear_seconds for course in courses) / 86_400
    return {
        "fires": len(minutes),
        "fires_found": len(found),
        "minutes": minutes,
        "median_minutes": statistics.median(found) if found else None,
        "false_alarms": false,
        "clear_days": days,
        "false_alarms_per_day": false / days if days else None,
        "off_plume_alarms": off_plume,
        "repeated_alarms": repeated,
    }
