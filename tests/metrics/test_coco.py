import json

import numpy as np
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from firesmoke.data.dataset import Sample
from firesmoke.engine import EvaluateConfig, evaluate
from firesmoke.engine.scoring import Pass, Scoring
from tests.helpers import coco_json, detections, write

COCO_NAMES = ("AP", "AP50", "AP75", "APS", "APM", "APL", "AR1", "AR10", "AR100", "ARS", "ARM", "ARL")


def reference(truth_file, results_file, category=None):
    truth = COCO(truth_file)
    evaluator = COCOeval(truth, truth.loadRes(str(results_file)), "bbox")
    evaluator.params.catIds = [category] if category else evaluator.params.catIds
    evaluator.evaluate(), evaluator.accumulate(), evaluator.summarize()
    return [None if value == -1 else pytest.approx(value, abs=1e-9) for value in evaluator.stats]


def random_case(seed):
    """Coarse grids make ties in score, IoU and area; class 3 has no objects and class 4 no detections."""
    rng, annotations, results = np.random.default_rng(seed), [], []
    step = [8, 1, 0.01][seed % 3]

    def snapped(values):
        return (np.maximum(np.round(values / step), [0, 0, 1, 1]) * step).tolist()

    ids = rng.permutation(50)[:14].tolist()
    for image in ids:
        boxes = [
            np.r_[rng.uniform(0, 90, 2), rng.choice([16, 32, 60, 96, 130]) * rng.choice([1, 1, 0.8], 2)]
            for _ in range(rng.choice([0, 1, 5, 12]))
        ]
        for box in boxes:
            category, bbox = int(rng.choice([1, 1, 2, 4])), snapped(box)
            area = bbox[2] * bbox[3] * rng.choice([1, 1, 0.6])
            annotations.append(
                {
                    "id": len(annotations) + 1,
                    "image_id": image,
                    "category_id": category,
                    "bbox": bbox,
                    "area": area,
                    "iscrowd": int(rng.random() < 0.15),
                }
            )
        for _ in range(rng.choice([0, 4, 30, 260])):
            box = (
                boxes[rng.integers(len(boxes))] + rng.normal(0, 4, 4)
                if boxes and rng.random() < 0.7
                else rng.uniform(1, 150, 4)
            )
            results.append(
                {
                    "image_id": image,
                    "category_id": int(rng.choice([1, 1, 2, 3])),
                    "bbox": snapped(box),
                    "score": round(rng.random(), 1 + seed % 4),
                }
            )
    images = [{"id": image, "file_name": f"{image}.jpg", "width": 200, "height": 200} for image in ids]
    categories = [{"id": index, "name": f"c{index}"} for index in (1, 2, 3, 4)]
    return {"info": {}, "images": images, "annotations": annotations, "categories": categories}, results


@pytest.mark.parametrize("seed", range(18))
def test_twelve_figures_equal_pycocotools(seed, tmp_path):
    files = [
        write(tmp_path / name, content)
        for name, content in zip(("val.json", "found.json"), random_case(seed), strict=True)
    ]
    metrics = evaluate(EvaluateConfig(data=files[0], detections=files[1]))
    assert [metrics[name] for name in COCO_NAMES] == reference(*files)
    assert [metrics["classes"]["c2"][name] for name in COCO_NAMES] == reference(*files, category=2)
    assert metrics["classes"]["c3"]["AP"] is None


def test_detections_on_real_images_equal_pycocotools(real_data, smoke_run, tmp_path):
    metrics = evaluate(EvaluateConfig(data=real_data / "uav", weights=smoke_run.best, out=tmp_path))
    (truth,) = (real_data / "uav/annotations").glob("*val*.json")
    assert [metrics[name] for name in COCO_NAMES] == reference(truth, tmp_path / "detections.json")
    assert json.loads((tmp_path / "metrics.json").read_text())["AP50"] > 0


def scoring(*images, size=(640, 640), **extra):
    """Each image is its objects (box, label) and its detections (box, score, label)."""
    tables = [np.array(objects, float).reshape(-1, 5) for objects, _ in images]
    samples = [Sample("", size, table[:, :4], table[:, 4].astype(int), **extra) for table in tables]
    return Scoring(Pass(samples, [detections(found) for _, found in images]), ("fire", "smoke"), "val")


A, B, ELSEWHERE = (0, 0, 50, 50), (100, 100, 150, 150), (300, 300, 350, 350)


def test_hit_miss_hit():
    result = scoring(([(*A, 0), (*B, 0)], [(*A, 0.9, 0), (*ELSEWHERE, 0.8, 0), (*B, 0.7, 0)]))
    assert result.scores.figures()["AP50"] == pytest.approx(0.834983, abs=1e-6)


def test_paper_sizes_are_taken_at_640():
    figures = scoring(([(*A, 0)], [(0, 0, 50, 30, 0.9, 0)]), size=(1280, 1280)).scores.figures()
    assert [figures[name] for name in ("APS", "AP50_small", "AP50_medium")] == [None, 1, None]
    assert figures["APM"] == pytest.approx(0.3)


def test_difficult_objects_are_neither_missed_nor_false():
    result = scoring(
        ([(*A, 0), (*B, 0), (*ELSEWHERE, 0)], [(*B, 0.9, 0), (*A, 0.8, 0)]), difficult=np.array([False, True, True])
    )
    assert result.scores.figures()["AP"] == 1
    assert [result.outcomes.at(0.5)[name] for name in ("objects", "hits", "false_detections")] == [1, 1, 0]


def test_operating_point():
    result = scoring(
        ([(*A, 0), (*B, 1)], [(*A, 0.9, 0), (*B, 0.6, 1), (*ELSEWHERE, 0.2, 0)]),
        ([(*A, 1)], [(*A, 0.8, 0)]),
        ([], [(*A, 0.7, 1), (*B, 0.65, 1)]),
        ([], [(*A, 0.1, 1)]),
    )
    point = result.outcomes.at(0.5)
    assert [point[name] for name in ("precision", "recall", "false_alarm_rate")] == [2 / 5, 2 / 3, 1 / 2]
    assert result.outcomes.best_threshold() == pytest.approx(0.4)  # F1 ties at 0.9 and 0.6; the lower wins
    assert result.outcomes.confusion(0.5, 2).tolist() == [[1, 0, 0], [1, 1, 0], [0, 2, 0]]
    assert [curve[-1] for curve in result.outcomes.false_alarm_curve()] == pytest.approx([2 / 3, 1 / 2])


def test_nothing_found_and_no_clear_images():
    result = scoring(([(*A, 0)], []))
    metrics = result.metrics(*result.chosen_threshold(), None)
    assert [metrics[name] for name in ("AP", "precision", "recall", "false_alarm_rate", "threshold")] == [
        0,
        None,
        0,
        None,
        0.25,
    ]


def test_a_class_that_was_not_labelled_is_not_scored():
    result = scoring(([], [(*A, 0.9, 0)]), known=("smoke",))
    assert result.outcomes.at(0.1)["false_detections"] == 0


def test_results_are_scored_without_images_or_their_sizes(tmp_path):
    truth = write(tmp_path / "val.json", coco_json(images=[{"id": 1}]))
    results = write(tmp_path / "r.json", [{"image_id": 1, "category_id": 1, "bbox": [60, 20, 80, 40], "score": 0.5}])
    metrics = evaluate(EvaluateConfig(data=truth, detections=results))
    assert [metrics[key] for key in ("AP", "APM", "AP50_large", "unreadable")] == [1, 1, None, []]
