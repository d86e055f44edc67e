"""Replaying a dataset's sequences through the alarm rule, for `evaluate`'s event scores."""

import math
import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from firesmoke.alerts.health import Observer, patience_for
from firesmoke.alerts.tracks import Observation, Rule, Tracker
from firesmoke.data.dataset import Dataset, Sample
from firesmoke.data.formats.events import OTHER_ZONE, Event, read_events
from firesmoke.data.formats.layout import split_named
from firesmoke.data.frames import Frame, UnreadableImageError, read_frame
from firesmoke.data.sequences import Sequences, Timeline
from firesmoke.data.times import time_of_image
from firesmoke.detections import CANDIDATE_FLOOR, Detections
from firesmoke.errors import InputError
from firesmoke.inference.detector import Detector
from firesmoke.metrics.events import Alarm, Course, score_alarms

THRESHOLDS = (0.05, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8)


@dataclass(frozen=True)
class Recording:
    """A sequence's frames, labelled or not, and what happened in it."""

    folder: str
    timeline: Timeline
    course: Course

    def since(self, index: int) -> "Recording":
        return replace(self, timeline=self.timeline[index:], course=replace(self.course, start=self.timeline[index][0]))


def read_recordings(events: Path, dataset: Dataset, split: str) -> list[Recording]:
    by_folder, sequences = defaultdict(list), Sequences(None)
    for sample in dataset.splits[split]:
        by_folder[os.path.dirname(sample.path)].append(sample)
    labelled = {os.path.dirname(sample.path) for sample in dataset}
    root = os.path.abspath(dataset.source) if os.path.isdir(dataset.source) else events.parent

    def belongs(folder: str) -> bool:
        is_unlabelled = folder not in labelled and Path(folder).is_relative_to(root)
        named = split in map(split_named, Path(os.path.relpath(folder, events.parent)).parts)
        return folder in by_folder or (is_unlabelled and named)

    return [
        _recording(event, by_folder[event.folder], sequences) for event in read_events(events) if belongs(event.folder)
    ]


def _recording(event: Event, samples: Sequence[Sample], sequences: Sequences) -> Recording:
    timeline = sorted(entry for own in sequences.in_folder(event.folder).values() for entry in own)
    times = {path: seconds for seconds, path in timeline}
    if not timeline or any(sample.path not in times for sample in samples if not sample.is_clear):
        raise InputError(f"{event.where}: each frame needs its time, in its name (20190925T194002.jpg) or its EXIF")
    box_times = np.array([times[sample.path] for sample in samples for _ in sample.boxes])
    if event.ignition is not None and event.has_offset != (time_of_image(timeline[0][1], OTHER_ZONE) == timeline[0][0]):
        raise InputError(f"{event.where}: either both the ignition and the frames' times need an offset, or neither")
    if len(box_times) and (event.ignition is None or event.ignition > box_times.min()):
        raise InputError(f"{event.where}: the ignition is missing, or later than the sequence's first box")
    boxes = np.concatenate([np.empty((0, 4)), *(sample.boxes for sample in samples)])
    return Recording(event.folder, timeline, Course(timeline[0][0], timeline[-1][0], event.ignition, box_times, boxes))


def observe(detector: Detector, recording: Recording, classes: tuple[str, ...]) -> list[Observation]:
    """What `watch` would see in each frame, with no history from before the recording's start."""
    sequences, observer = Sequences(detector.read_size), Observer(detector.uses_motion)

    def read(entries: Timeline) -> Iterator[Frame]:
        for seconds, path in entries:
            with suppress(UnreadableImageError):
                if detector.uses_motion:
                    yield sequences.read(path, since=recording.course.start)
                else:
                    yield replace(read_frame(path, detector.read_size), seconds=seconds)

    def search(entries: Timeline) -> list[tuple[Frame, Detections]]:
        frames = list(read(entries))
        return list(zip(frames, detector.candidates(frames, CANDIDATE_FLOOR), strict=True))

    return [
        observer.observe(frame, found.named(classes)) for frame, found in detector.in_chunks(search, recording.timeline)
    ]


def raise_alarms(observations: Sequence[Observation], rule: Rule) -> list[Alarm]:
    gaps = np.diff([seen.seconds for seen in observations])
    tracker, longest_gap = Tracker(rule), patience_for(float(np.median(gaps))) if len(gaps) else math.inf
    return [(seen.seconds, track.box.copy()) for seen in observations for track in tracker.update(seen, longest_gap)[0]]


def event_scores(
    detector: Detector, recordings: Sequence[Recording], classes: tuple[str, ...], rule: Rule
) -> dict[str, Any]:
    """The scores at the rule's threshold, with those at others under `by_threshold`."""
    seen = [observe(detector, own, classes) for own in tqdm(recordings, "Replaying", leave=False, disable=None)]
    courses, rows = [recording.course for recording in recordings], {}
    for threshold in sorted({*THRESHOLDS, rule.threshold}):
        alarms = [raise_alarms(own, replace(rule, threshold=threshold)) for own in seen]
        rows[threshold] = {"threshold": threshold, **score_alarms(courses, alarms)}
    fires = [Path(own.folder).as_posix() for own in recordings if own.course.has_fire]
    return rows[rule.threshold] | {
        "sequences": len(courses),
        "fire_sequences": fires,
        "by_threshold": list(rows.values()),
    }
