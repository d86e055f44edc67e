"""The contests that need no network, on synthetic boxes: COCO AP, and box fusion."""

import contextlib
import copy
import io
from collections.abc import Callable
from typing import Any

import numpy as np
from job import serve, timed

from firesmoke.boxes import Array, area, sides
from firesmoke.detections import Detections
from firesmoke.inference.fusion import fuse
from firesmoke.metrics.coco import score
from firesmoke.metrics.matching import Found, Truth


def _boxes(rng: np.random.Generator, count: int) -> Array:
    corner = rng.uniform(0, 440, (count, 2))
    return np.c_[corner, corner + np.exp(rng.uniform(2.3, 5.3, (count, 1))) * rng.uniform(0.6, 1, (count, 2))]


def _near(rng: np.random.Generator, boxes: Array) -> Array:
    """Half are noisy copies of the given boxes, and half lie anywhere."""
    noisy = boxes + rng.normal(0, 0.09, boxes.shape) * np.tile(sides(boxes), 2)
    return np.where(rng.random((len(boxes), 1)) < 0.5, noisy, _boxes(rng, len(boxes))).clip(0, 640)


def coco(tool: str, out: str) -> dict[str, float]:
    """5,000 images with 4 objects and 60 detections each. The rivals' objects are built before the clock starts."""
    rng, none = np.random.default_rng(0), np.zeros(20_000, bool)
    boxes, images = _boxes(rng, 20_000), np.arange(20_000) // 4
    truth = Truth(boxes, rng.integers(2, size=20_000), images, area(boxes), none, none)
    of = np.arange(300_000) // 15
    found = Found(_near(rng, boxes[of]), truth.labels[of], images[of], rng.random(300_000))
    if tool == "firesmoke":
        seconds, figures = timed(lambda: score(truth, found, np.full((5000, 2), 640.0), 2).figures())
        return {"seconds": seconds, "AP": round(figures["AP"], 8)}

    if tool == "hotcoco":
        from hotcoco import COCO, COCOeval
    else:
        from pycocotools.coco import COCO
        from pycocotools.cocoeval import COCOeval

    def entries(rows: Truth | Found) -> list[dict[str, Any]]:
        columns = np.c_[rows.boxes[:, :2], sides(rows.boxes)].tolist(), rows.labels.tolist(), rows.images.tolist()
        return [
            {
                "id": index,
                "bbox": box,
                "category_id": label + 1,
                "image_id": image + 1,
                "area": box[2] * box[3],
                "iscrowd": 0,
            }
            for index, (box, label, image) in enumerate(zip(*columns, strict=True), 1)
        ]

    content = {
        "info": {},
        "images": [{"id": index + 1, "width": 640, "height": 640, "file_name": ""} for index in range(5000)],
        "categories": [{"id": 1, "name": "fire"}, {"id": 2, "name": "smoke"}],
        "annotations": entries(truth),
    }
    with contextlib.redirect_stdout(io.StringIO()):
        if tool == "hotcoco":
            labels = COCO(content)
        else:
            labels = COCO()
            labels.dataset = copy.copy(content)
            labels.createIndex()
        results = labels.loadRes([e | {"score": s} for e, s in zip(entries(found), found.scores.tolist(), strict=True)])
        evaluator = COCOeval(labels, results, "bbox")
        seconds, _ = timed(lambda: (evaluator.evaluate(), evaluator.accumulate(), evaluator.summarize()))
    return {"seconds": seconds, "AP": round(float(evaluator.stats[0]), 8)}


def fusion(tool: str, objects: int, out: str) -> dict[str, float]:
    """Two models' 300 boxes each, of two classes, around this many objects. The median of 40 images."""
    rng, runs = np.random.default_rng(0), []
    for _ in range(40):
        boxes, labels, of = _boxes(rng, objects), rng.integers(2, size=objects), np.arange(300) % objects
        parts = [
            Detections(_near(rng, boxes[of]) / 640, rng.random(300), labels[of], ("fire", "smoke")) for _ in range(2)
        ]
        runs.append(timed(_fusing(tool, parts)))
    return {
        "seconds": float(np.median([seconds for seconds, _ in runs])),
        "boxes": sum(len(scores) for _, scores in runs),
    }


def _fusing(tool: str, parts: list[Detections]) -> Callable[[], Array]:
    if tool == "firesmoke":
        return lambda: fuse(parts, np.ones(2), "avg").scores
    from ensemble_boxes import weighted_boxes_fusion

    columns = [[getattr(part, name).tolist() for part in parts] for name in ("boxes", "scores", "labels")]
    return lambda: weighted_boxes_fusion(*columns, iou_thr=0.5)[1]


if __name__ == "__main__":
    serve(globals())
