"""The `predict` job."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path
from typing import Any

from tqdm import tqdm

from firesmoke.boxes import Array
from firesmoke.config import PredictConfig
from firesmoke.data.frames import Frame, UnreadableImageError, read_frame
from firesmoke.data.sources import Source, find_sources
from firesmoke.data.video import is_video, read_video
from firesmoke.detections import Detections, class_key
from firesmoke.engine.outputs import output_folder
from firesmoke.errors import InputError
from firesmoke.files import OUTPUT_MARK, is_unused, replacing, write_file
from firesmoke.inference.detector import Detector
from firesmoke.inference.loading import load_detector
from firesmoke.reports.drawing import draw_detections, to_jpeg
from firesmoke.reports.video import video_writer

Line = dict[str, Any]
DRAWN_FOLDER = "drawn"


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
    classes = tuple(map(class_key, config.classes)) or detector.classes
    if unknown := set(classes) - set(detector.classes):
        raise InputError(f"the model has no class {', '.join(sorted(unknown))}; it has {', '.join(detector.classes)}")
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
    return result


@dataclass
class _Search:
    detector: Detector
    classes: tuple[str, ...]
    draw_size: int  # 0 for no drawing
    result: Prediction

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
        frames, lines = {}, []
        for source in sources:
            try:
                frames[source] = read_frame(source.path, max(self.draw_size, self.detector.image_size))
            except UnreadableImageError as error:
                self.result.unreadable.append(str(error))
        for source, (_, found, drawn) in zip(frames, self._detect(list(frames.values())), strict=True):
            if drawn is not None:
                write_file(self.result.folder / DRAWN_FOLDER / source.copy_name, to_jpeg(drawn), durable=False)
            lines.append(self._line(source, found))
        return lines

    def _video(self, source: Source) -> Iterator[Line]:
        def frames() -> Iterator[Frame]:
            try:
                yield from read_video(source.path)
            except UnreadableImageError as error:
                self.result.unreadable.append(str(error))

        with ExitStack() as stack:
            for index, (frame, found, drawn) in enumerate(self.detector.in_chunks(self._detect, frames())):
                if drawn is not None:
                    if index == 0:
                        add = stack.enter_context(video_writer(self.result.folder / DRAWN_FOLDER / source.copy_name))
                    add(drawn, frame.seconds)
                yield self._line(source, found) | {"frame": index, "seconds": round(frame.seconds, 6)}

    def _line(self, source: Source, found: Detections) -> Line:
        return {
            "source": source.path,
            "boxes": found.boxes.astype(float).round(3).tolist(),
            "scores": found.scores.astype(float).round(6).tolist(),
            "classes": found.classes.tolist(),
            "drawn": f"{DRAWN_FOLDER}/{source.copy_name}" if self.draw_size else None,
        }
