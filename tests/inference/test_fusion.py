import numpy as np
import pytest
from ensemble_boxes import weighted_boxes_fusion

from firesmoke.inference.fusion import fuse
from tests.helpers import detections, random_boxes

RULES = ("avg", "max", "box_and_model_avg", "absent_model_aware_avg")
A = detections([(0.1, 0.1, 0.5, 0.5, 0.9, 0), (0.7, 0.7, 0.8, 0.8, 0.8, 0), (0.1, 0.14, 0.5, 0.54, 0.3, 0)])
B = detections([(0.14, 0.12, 0.54, 0.52, 0.6, 0)])


@pytest.mark.parametrize(
    ("second", "weights", "corner", "scores"),
    [
        (B, [1, 1], [0.113333, 0.113333], [(0.6, 0.4), (0.9, 0.8), (0.6, 0.4), (0.6, 0.4)]),
        (B, [2, 1], [0.108, 0.112], [(0.666667, 0.533333), (0.9, 0.8), (0.6, 0.533333), (0.6, 0.533333)]),
        (B[:0], [1, 1], [0.1, 0.11], [(0.6, 0.4), (0.9, 0.8), (0.3, 0.4), (0.4, 0.4)]),
    ],
)
def test_vectors(second, weights, corner, scores):
    for rule, expected in zip(RULES, scores, strict=True):
        fused = fuse([A, second], np.array(weights), rule)
        fused = fused[np.argsort(fused.boxes[:, 0])]
        assert fused.scores == pytest.approx(expected, abs=1e-5)
        assert fused.boxes == pytest.approx(np.array([np.r_[corner, np.add(corner, 0.4)], A.boxes[1]]), abs=1e-5)


def random_parts(rng):
    objects = random_boxes(rng, rng.choice([1, 5, 40]), 0.6, 3.3) - [0, 0, 2.95, 2.95]
    parts = []
    for _ in range(rng.integers(2, 5)):
        count = rng.choice([0, 3, 120])
        boxes = objects[rng.integers(len(objects), size=count)] + rng.normal(0, rng.choice([0.005, 0.04]), (count, 4))
        boxes = np.sort(boxes.reshape(-1, 2, 2), 1).reshape(-1, 4).clip(0, 1)
        parts.append(detections(np.c_[boxes, rng.random(count), rng.integers(2, size=count)]))
    return parts


@pytest.mark.filterwarnings("ignore:Zero area")
@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("seed", range(15))
def test_equals_ensemble_boxes(rule, seed):
    rng = np.random.default_rng(seed)
    parts = random_parts(rng)
    weights, threshold = rng.uniform(0.5, 2, len(parts)), rng.choice([0.2, 0.5, 0.7])
    columns = ([getattr(part, name) for part in parts] for name in ("boxes", "scores", "labels"))
    boxes, scores, labels = weighted_boxes_fusion(*columns, weights, threshold, conf_type=rule)
    fused = fuse(parts, weights, rule, threshold)
    assert fused.scores == pytest.approx(scores, abs=1e-5)
    assert fused.boxes == pytest.approx(boxes, abs=1e-5)
    assert fused.labels.tolist() == labels.tolist()


@pytest.mark.parametrize("seed", range(10))
def test_by_default_a_weak_box_never_lowers_a_score(seed):
    rng = np.random.default_rng(seed)
    parts = [A, B, *random_parts(rng)]
    weights = rng.uniform(0.5, 2, len(parts))
    before = fuse(parts, weights)
    weak = np.c_[
        np.r_[B.boxes, before.boxes], np.r_[B.scores, np.full(len(before), 1e-6)], np.r_[B.labels, before.labels]
    ]
    after = fuse([A, detections(weak), *parts[2:]], weights)
    assert (after.scores[: len(before)] >= before.scores).all()
    assert after.scores.max() <= 1


def test_a_model_has_no_vote_on_a_class_that_it_lacks():
    assert fuse([B, B[:0]], np.array([[1, 1], [0, 1]]), "avg").scores == pytest.approx([0.6])
