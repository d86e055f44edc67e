"""The `predict` job."""

import json
import logging
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from tqdm import tqdm

from firesmoke.config import Location, PredictConfig
from firesmoke.data.frames import Frame, UnreadableImageError, is_image, read_frame
from firesmoke.data.synthetic import demo_folder
from firesmoke.detections import Detections, class_key
from firesmoke.engine.outputs import output_folder
from firesmoke.errors import InputError
from firesmoke.files import OUTPUT_MARK, replacing, safe_name, walk, write_file
from firesmoke.inference.loading import load_detector
from firesmoke.reports.drawing import draw_detections, to_jpeg

log = logging.getLogger(__name__)

Job = tuple[str, str]  # an image, and the name of its drawn copy
_UNSUPPORTED = (".mp4", ".mov", ".avi", ".mkv", ".heic", ".heif", ".dng")


@dataclass
class Prediction:
    folder: Path
    threshold: float
    images: int = 0
    flagged: int = 0
    boxes: Counter[str] = field(default_factory=Counter)
    unreadable: list[str] = field(default_factory=list)


def predict(config: PredictConfig) -> Prediction:
    jobs = list(_jobs(config.sources))
    detector = load_detector(config)
    wanted = tuple(map(class_key, config.classes)) or detector.classes
    if unknown := set(wanted) - set(detector.classes):
        raise InputError(f"the model has no class {', '.join(sorted(unknown))}; it has {', '.join(detector.classes)}")
    result = Prediction(output_folder(config.out, "predict", config.sources), detector.threshold)
    if config.draw and any(
        Path(source).resolve().is_relative_to(result.folder.resolve() / "images") for source, _ in jobs
    ):
        raise InputError(f"{result.folder}: the drawn images would land among the originals; choose another --out")
    if config.draw and not (result.folder / "images").exists():
        write_file(result.folder / "images" / OUTPUT_MARK, "")

    def work(chunk: list[Job]) -> list[tuple[Job, Detections | str]]:
        outcomes: dict[Job, Detections | str] = {}
        frames: dict[Job, Frame] = {}
        for job in chunk:
            try:
                frames[job] = read_frame(job[0], None if config.draw else detector.image_size)
            except UnreadableImageError as error:
                outcomes[job] = str(error)
        for job, found in zip(frames, detector.candidates(list(frames.values()), result.threshold), strict=True):
            outcomes[job] = found = found.named(wanted)
            if config.draw:
                write_file(result.folder / job[1], to_jpeg(draw_detections(frames[job], found)), durable=False)
        return [(job, outcomes[job]) for job in chunk]

    with replacing(result.folder / "detections.jsonl") as lines:
        for (source, drawn), found in tqdm(
            detector.in_chunks(work, jobs), total=len(jobs), unit="image", leave=False, disable=None
        ):
            if isinstance(found, str):
                result.unreadable.append(found)
                continue
            boxes, scores = found.boxes.astype(float).round(3).tolist(), found.scores.astype(float).round(6).tolist()
            line = {"source": source, "boxes": boxes, "scores": scores, "classes": found.classes.tolist()}
            lines.write(json.dumps(line | {"drawn": drawn} if config.draw else line).encode() + b"\n")
            result.images += 1
            result.flagged += bool(len(found))
            result.boxes.update(found.classes.tolist())
    return result


def _jobs(sources: Sequence[Location]) -> Iterator[Job]:
    """Drawn copies keep their folders, and names that would still clash on any file system get a number."""
    uses: Counter[str] = Counter()
    for source in map(os.path.expanduser, sources):
        if source == "demo" and not os.path.exists(source):
            source = str(demo_folder() / "val")
        for path, parts in _images_of(source, keep_folder=len(sources) > 1):
            stem = "/".join(["images", *map(safe_name, parts)]).removesuffix(".jpg")
            while uses[stem.casefold()]:
                uses[stem.casefold()] += 1
                stem += f"-{uses[stem.casefold()]}"
            uses[stem.casefold()] = 1
            yield path, f"{stem}.jpg"


def _images_of(source: str, keep_folder: bool) -> list[tuple[str, list[str]]]:
    if os.path.isfile(source):
        return [(source, [os.path.basename(source)])]
    if not os.path.isdir(source):
        raise InputError(f"{source}: there is no such file or folder")
    files = list(walk(source))
    if skipped := [path for path in files if path.lower().endswith(_UNSUPPORTED)]:
        log.warning("%d video, HEIC or raw files are not searched, such as %s.", len(skipped), skipped[0])
    top = [os.path.basename(os.path.abspath(source))] if keep_folder else []
    if not (images := [(path, top + os.path.relpath(path, source).split(os.sep)) for path in files if is_image(path)]):
        raise InputError(f"{source}: there are no images in this folder")
    return images
