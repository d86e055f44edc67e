"""The `predict` job."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

from tqdm import tqdm

from firesmoke.alerts.place import locate
from firesmoke.boxes import Array
from firesmoke.config import PredictConfig
from firesmoke.data.frames import Frame, UnreadableImageError, read_frame
from firesmoke.data.sources import Source, find_sources
from firesmoke.data.telemetry import Pose, log_beside, pose_of_photo
from firesmoke.data.video import is_video, read_video
from firesmoke.detections import Detections
from firesmoke.engine.outputs import output_folder
from firesmoke.errors import InputError
from firesmoke.files import OUTPUT_MARK, is_unused, replacing, write_file
from firesmoke.inference.detector import Detector
from firesmoke.inference.loading import load_detector
from firesmoke.reports.drawing import draw_detections, to_jpeg
from firesmoke.reports.finds import MOST_ON_PAGE, Find, write_finds
from firesmoke.reports.video import video_writer

Line = dict[str, Any]
DRAWN_FOLDER = "drawn"
_STRETCH_SECONDS = 5


@dataclass
class Prediction:
    folder: Path
    threshold: float
    images: int = 0  # video frames included
    flagged: int = 0
    boxes: Counter[str] = field(default_factory=Counter)
    unreadable: list[str] = field(default_factory=list)


def predict(config: PredictConfig) -> Prediction:
    sources, detector = list(find_sources(config.sources)), load_detector(config)
    if detector.uses_motion:
        raise InputError("a motion model needs a fixed camera's frames in time order; give them to `watch`")
    classes = detector.select(config.classes)
    result = Prediction(output_folder(config.out, "predict"), detector.threshold)
    if config.draw:
        if not is_unused(drawn := result.folder / DRAWN_FOLDER) and not (drawn / OUTPUT_MARK).exists():
            raise InputError(f"{drawn} holds files that firesmoke did not draw; choose another --out")
        write_file(drawn / OUTPUT_MARK, "")

    search = _Search(detector, classes, config.draw_size if config.draw else 0, result)
    total = None if any(is_video(source.path) for source in sources) else len(sources)
    with replacing(result.folder / "detections.jsonl") as file:
        for line in tqdm(search.lines(sources), total=total, unit="image", leave=False, disable=None):
            file.write(json.dumps(line).encode() + b"\n")
            result.images += 1
            result.flagged += bool(line["classes"])
            result.boxes.update(line["classes"])
    result.unreadable.sort()
    notes = [f"{result.flagged:,} of {result.images:,} images have a detection at threshold {result.threshold:.3f}."]
    notes += [f"Not searched in full: {message}" for message in result.unreadable[:MOST_ON_PAGE]]
    write_finds(result.folder, search.finds, notes)
    return result


class _Stretch(NamedTuple):
    """Seconds of video that make one find."""

    start: float
    best: Line
    drawn: Array | None


def _find(line: Line, picture: str | None) -> Find:
    classes, place = list(dict.fromkeys(line["classes"])), line["places"] and line["places"][0]
    return Find(line["source"], line["scores"][0], classes, picture, place, line.get("seconds"))


@dataclass
class _Search:
    detector: Detector
    classes: tuple[str, ...]
    draw_size: int  # 0 for no drawing
    result: Prediction
    finds: list[Find] = field(default_factory=list)

    def lines(self, sources: Iterable[Source]) -> Iterator[Line]:
        for are_videos, group in groupby(sources, lambda source: is_video(source.path)):
            if are_videos:
                yield from (line for source in group for line in self._video(source))
            else:
                yield from self.detector.in_chunks(self._images, group)

    def _detect(self, frames: list[Frame]) -> list[tuple[Frame, Detections, Array | None]]:
        results = [found.named(self.classes) for found in self.detector.candidates(frames, self.result.threshold)]
        return [
            (f, found, draw_detections(f, found) if self.draw_size else None)
            for f, found in zip(frames, results, strict=True)
        ]

    def _images(self, sources: list[Source]) -> list[Line]:
        frames, lines, size = {}, [], self.detector.read_size
        for source in sources:
            try:
                frames[source] = read_frame(source.path, size and max(self.draw_size, size))
            except UnreadableImageError as error:
                self.result.unreadable.append(str(error))
        for source, (frame, found, drawn) in zip(frames, self._detect(list(frames.values())), strict=True):
            if drawn is not None:
                write_file(self.result.folder / DRAWN_FOLDER / source.copy_name, to_jpeg(drawn), durable=False)
            lines.append(line := self._line(source, frame, found, pose_of_photo(source.path) if len(found) else None))
            if len(found):
                self.finds.append(_find(line, line["drawn"]))
        return lines

    def _video(self, source: Source) -> Iterator[Line]:
        def frames() -> Iterator[Frame]:
            try:
                yield from read_video(source.path)
            except UnreadableImageError as error:
                self.result.unreadable.append(str(error))

        log, stretch = log_beside(source.path), None
        with ExitStack() as stack:
            for index, (frame, found, drawn) in enumerate(self.detector.in_chunks(self._detect, frames())):
                if drawn is not None:
                    if index == 0:
                        add = stack.enter_context(video_writer(self.result.folder / DRAWN_FOLDER / source.copy_name))
                    add(drawn, frame.seconds)
                line = self._line(source, frame, found, log.at(frame.seconds) if log else None)
                yield (line := line | {"frame": index, "seconds": round(frame.seconds, 6)})
                if stretch and frame.seconds - stretch.start > _STRETCH_SECONDS:
                    self._keep(stretch)
                    stretch = None
                if len(found) and (not stretch or line["scores"][0] > stretch.best["scores"][0]):
                    stretch = _Stretch(stretch.start if stretch else frame.seconds, line, drawn)
        if stretch:
            self._keep(stretch)

    def _keep(self, stretch: _Stretch) -> None:
        still = stretch.best["drawn"] and f"{stretch.best['drawn']}.stills/{stretch.best['frame']}.jpg"
        if stretch.drawn is not None:
            write_file(self.result.folder / still, to_jpeg(stretch.drawn), durable=False)
        self.finds.append(_find(stretch.best, still))

    def _line(self, source: Source, frame: Frame, found: Detections, pose: Pose | None) -> Line:
        return {
            "source": source.path,
            "boxes": found.boxes.astype(float).round(3).tolist(),
            "scores": found.scores.astype(float).round(6).tolist(),
            "classes": found.classes.tolist(),
            "drawn": f"{DRAWN_FOLDER}/{source.copy_name}" if self.draw_size else None,
            "places": [locate(pose, box, frame.size) for box in found.boxes] if pose else None,
        }
