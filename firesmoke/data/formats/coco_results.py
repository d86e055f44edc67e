"""COCO results files, which carry detections between tools."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from firesmoke.boxes import sides
from firesmoke.data.dataset import ImageId, Sample
from firesmoke.data.formats.coco import MALFORMED, cause, corners, id_key
from firesmoke.data.formats.samples import number
from firesmoke.data.frames import turn_boxes
from firesmoke.detections import Detections
from firesmoke.errors import InputError, bullets
from firesmoke.files import read_json, write_json


def read_results(
    path: Path, samples: Sequence[Sample], category_ids: Mapping[ImageId, str], classes: tuple[str, ...]
) -> list[Detections]:
    """The detections for each sample. Those of categories that are not among `classes` are dropped."""
    entries = read_json(path)
    if isinstance(entries, dict):
        entries = entries.get("annotations")
    if not isinstance(entries, list):
        raise InputError(f"{path}: expected a list of results, each with image_id, category_id, bbox and score")
    # Tools write the id of `0012.jpg` as the number 12.
    positions = {str(int(s.image_id)): i for i, s in enumerate(samples) if str(s.image_id).isdecimal()}
    positions |= {id_key(sample.image_id): index for index, sample in enumerate(samples)}
    if len({id_key(sample.image_id) for sample in samples}) < len(samples):
        raise InputError(f"{path}: several images of this split share an id; pass one COCO file as --data")
    labels = {id_key(key): classes.index(name) if name in classes else -1 for key, name in category_ids.items()}

    rows, faults = defaultdict(list), dict[str, str]()
    for index, entry in enumerate(entries):
        try:
            if (image := id_key(entry["image_id"])) not in positions:
                raise ValueError(f"image_id {image} is not in the ground truth")
            if (category := id_key(entry["category_id"])) not in labels:
                raise ValueError(f"category_id {category} is not in the ground truth, which has {dict(category_ids)}")
            rows[positions[image]].append((*corners(entry["bbox"]), number(entry["score"]), labels[category]))
        except MALFORMED as error:
            faults.setdefault(cause(error), f"{path}: entry {index}: {cause(error)}")
    if faults:
        raise InputError(bullets("The results cannot be scored:", list(faults.values())))

    results = []
    for position, sample in enumerate(samples):
        table = np.array(rows[position], float).reshape(-1, 6)
        table = table[table[:, 5] >= 0]
        table = table[np.argsort(-table[:, 4], kind="stable")]
        boxes = turn_boxes(table[:, :4], sample.label_orientation, sample.size)
        results.append(Detections(boxes, table[:, 4], table[:, 5].astype(int), classes))
    return results


def write_results(
    path: Path, samples: Sequence[Sample], results: Sequence[Detections], category_ids: Mapping[ImageId, str]
) -> None:
    ids = {name: key for key, name in category_ids.items()}
    entries: list[dict[str, Any]] = []
    for sample, found in zip(samples, results, strict=True):
        boxes = turn_boxes(found.boxes.astype(float), sample.label_orientation, sample.size, back=True)
        rows = zip(
            np.c_[boxes[:, :2], sides(boxes)].tolist(), found.scores.tolist(), found.labels.tolist(), strict=True
        )
        entries += (
            {"image_id": sample.image_id, "category_id": ids[found.names[label]], "bbox": box, "score": score}
            for box, score, label in rows
            if found.names[label] in ids
        )
    write_json(path, entries, indent=None)
