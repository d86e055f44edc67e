import json
import shutil

import numpy as np
import pytest
import torch
from PIL import Image
from pycocotools import mask

from firesmoke import Detector, InputError
from firesmoke.data.formats.recognise import read_dataset
from firesmoke.engine import EvaluateConfig, evaluate
from firesmoke.inference.ensemble import Ensemble
from firesmoke.inference.nms import suppress
from firesmoke.inference.torch_runtime import TorchRuntime
from firesmoke.models.weights import load_network
from tests.helpers import detections, picture, random_boxes, write


def iou_matrix(first, second):
    first, second = (np.c_[boxes[:, :2], boxes[:, 2:] - boxes[:, :2]].astype(float) for boxes in (first, second))
    return mask.iou(first, second, [0] * len(second))


@pytest.fixture(scope="module")
def detector(smoke_run):
    return Detector.load(smoke_run.best)


@pytest.fixture(scope="module")
def busiest(scenes):
    return max(read_dataset(scenes).splits["val"], key=lambda sample: len(sample.labels))


@pytest.mark.parametrize(("count", "limit"), [(0, 0.5), (50, 0.3), (1500, 0.1), (1500, 0.7)])
def test_nms_equals_the_plain_procedure(count, limit):
    rng = np.random.default_rng(count)
    boxes, scores = random_boxes(rng, count), rng.random((count, 2)).round(2)
    overlaps, kept = iou_matrix(boxes, boxes), []
    for row, label in sorted(np.argwhere(scores >= 0.1).tolist(), key=lambda at: -scores[at[0], at[1]]):
        if len(kept) < 300 and all(overlaps[row, other] <= limit for other, its in kept if its == label):
            kept.append((row, label))
    assert list(zip(*suppress(boxes, scores, 0.1, limit), strict=True)) == kept


@pytest.mark.parametrize("run", ["smoke_run", "wsb_run"])
def test_the_tuned_runtime_equals_the_plain_network(run, request, busiest):
    path = request.getfixturevalue(run).best
    pixels, network = np.array(Image.open(busiest.path))[None], load_network(path)[0]
    with torch.no_grad():
        expected = network.head.decode(network(torch.from_numpy(pixels).permute(0, 3, 1, 2) / 255))
    boxes, scores = TorchRuntime(load_network(path)[0], torch.device("cpu"), "fp32")(pixels)
    assert np.abs(boxes - expected[0].numpy()).max() < 0.01
    assert np.abs(scores - expected[1].numpy()).max() < 1e-4


def test_path_image_array_and_batch_agree(detector, busiest):
    image = Image.open(busiest.path)
    expected = detector(busiest.path)
    assert len(expected) and (np.diff(expected.scores) <= 0).all() and set(expected.classes) <= {"fire", "smoke"}
    for found in (detector(image), detector(np.asarray(image)), *detector.batch([busiest.path, image.convert("RGBA")])):
        assert found.boxes == pytest.approx(expected.boxes, abs=0.5)


def test_batch_keeps_order_while_its_source_refills_one_array(detector, scenes):
    paths, buffer = sorted((scenes / "val").glob("*.jpg"))[:12], np.empty((192, 256, 3), np.uint8)

    def camera():
        for path in paths:
            buffer[:] = Image.open(path)
            yield buffer

    for path, found in zip(paths, detector.batch(camera()), strict=True):
        assert found.boxes == pytest.approx(detector(path).boxes, abs=0.5)


def test_boxes_are_in_the_pixels_of_a_large_photo(detector, busiest, tmp_path):
    Image.open(busiest.path).resize((4096, 3072)).save(tmp_path / "large.jpg", quality=95)
    reduced, full = detector(tmp_path / "large.jpg"), detector(Image.open(tmp_path / "large.jpg"))
    assert iou_matrix(reduced[0].boxes, busiest.boxes * 16).max() > 0.5
    assert np.abs(full.boxes - reduced.boxes[0]).max(1).min() < 0.005 * 4096


@pytest.mark.parametrize("size", [(1, 1), (20, 4000), (4000, 20), (300, 500)])
def test_odd_sizes(detector, size, tmp_path):
    found = detector(picture(tmp_path / "odd.jpg", size), threshold=0)
    assert len(found) and found.boxes.min() >= 0 and (found.boxes[:, 2:] <= size).all()


class Fixed(Detector):
    image_size, parameters, gflops, held_out = 64, 1, 1.0, ()

    def __init__(self, found, threshold):
        self.found, self.classes, self.chosen_threshold = found, found.names, threshold

    def candidates(self, frames, floor):
        return [self.found.above(floor) for _ in frames]

    def recipe(self):
        return {}


@pytest.mark.parametrize("rule", ["max", "avg", "box_and_model_avg", "absent_model_aware_avg"])
def test_a_fire_that_one_member_sees_is_reported(rule):
    sees = Fixed(detections([(0, 0, 9, 9, 0.31, 1)], ("smoke", "fire")), 0.3)
    found = Ensemble([Fixed(detections([]), 0.6), sees], [2, 1], rule)(np.zeros((9, 9, 3), np.uint8))
    assert found.classes.tolist() == ["fire"]


def test_an_ensemble_across_families_keeps_its_own_threshold(smoke_run, wsb_run, scenes, tmp_path):
    members = [
        shutil.copy(run.best, write(tmp_path / "a" / f"{i}.safetensors", ""))
        for i, run in enumerate((smoke_run, wsb_run))
    ]
    on_val = evaluate(EvaluateConfig(data=scenes, weights=members, out=tmp_path / "a/scored"))
    assert on_val["AP50"] > 0.9 * max(smoke_run.metrics["AP50"], wsb_run.metrics["AP50"])
    assert on_val["threshold_source"] == "chosen"
    assert evaluate(EvaluateConfig(data=scenes, weights=members, split="test"))["threshold"] == on_val["threshold"]

    recipe = (tmp_path / "a").rename(tmp_path / "moved") / "scored/detector.json"
    again = evaluate(EvaluateConfig(data=scenes, weights=recipe))
    assert [again[key] for key in ("AP", "threshold", "threshold_source")] == [
        on_val["AP"],
        on_val["threshold"],
        "stored",
    ]
    assert Detector.load(recipe, smoke_run.last).parameters == on_val["parameters"] + smoke_run.metrics["parameters"]


@pytest.mark.parametrize(
    "content", [[], {"format_version": 2}, {"format_version": 1}, {"format_version": 1, "weigths": "a"}]
)
def test_a_wrong_detector_json_is_named(content, tmp_path):
    with pytest.raises(InputError, match=r"detector\.json"):
        Detector.load(write(tmp_path / "detector.json", json.dumps(content)))


def test_fusion_options_need_an_ensemble(smoke_run):
    with pytest.raises(InputError, match="--fusion-rule needs several"):
        Detector.load(smoke_run.best, fusion_rule="avg")
