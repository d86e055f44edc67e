import numpy as np
import pytest

from firesmoke import Detector
from firesmoke.cli import main
from firesmoke.data.frames import read_frame
from firesmoke.inference.single import SingleDetector
from firesmoke.inference.tiling import merge_tiles, tile_windows
from firesmoke.models.card import Card
from firesmoke.models.description import Description
from tests.cameras import RED, RedBlobs
from tests.helpers import detections, random_boxes


def blob_runtime(images, floor=0):
    """Like a network, it misses what is under 6 px at its input."""
    (found,) = RedBlobs().candidates([read_frame(images[0])], floor)
    found = found[(found.boxes[:, 2:] - found.boxes[:, :2]).min(1) >= 6]
    return found.boxes[None], found.scores[None, :, None]


blob_runtime.batch_size = 1


def detector(tile):
    return SingleDetector(blob_runtime, Card(Description(), "ciou", ("fire",), 128, 0.7, 0, 0), tile=tile)


def test_windows_cover_the_frame_and_overlap():
    for width, height in np.random.default_rng(0).integers(1, 1500, (40, 2)):
        windows = tile_windows((width, height), 256)
        assert windows.min() == 0 and windows[:, 2:].max(0).tolist() == [width, height]
        assert all((np.diff(np.unique(windows[:, axis])) <= 205).all() for axis in (0, 1))


def test_any_object_anywhere_is_found_once_and_whole():
    rng = np.random.default_rng(0)
    for box in np.vstack([random_boxes(rng, 30, 500, 30), random_boxes(rng, 30, 300, 400)]).astype(int):
        box[2:] += 6
        pixels = np.zeros((720, 1000, 3), np.uint8)
        pixels[box[1] : box[3], box[0] : box[2]] = RED
        (found,) = detector(128)(pixels).boxes
        assert found == pytest.approx(box, abs=8), box


def test_a_small_plume_needs_tiles():
    pixels = np.zeros((720, 1000, 3), np.uint8)
    pixels[300:310, 500:510] = RED
    assert (len(detector(0)(pixels)), detector(128)(pixels).boxes.tolist()) == (0, [[500, 300, 510, 310]])


def test_a_weak_box_neither_hides_nor_stretches_a_strong_fragment():
    parts = [
        detections([(50, 10, 300, 60, 0.01, 0)]),
        detections([(50, 10, 100, 60, 0.9, 0), (50, 10, 100, 60, 0.8, 1)]),
    ]
    merged = merge_tiles(parts, np.array([[0, 0, 400, 100], [0, 0, 100, 100]]))
    assert (merged.boxes.tolist(), merged.scores.tolist()) == ([[50, 10, 100, 60]] * 2, [0.9, 0.8])


def test_tiles_hold_through_an_ensemble_and_its_detector_json(smoke_run, wsb_run, few_scenes, tmp_path):
    weights = [str(smoke_run.best), str(wsb_run.best)]
    assert (
        main(["evaluate", "--data", str(few_scenes), "--weights", *weights, "--tile", "128", "--out", str(tmp_path)])
        == 0
    )
    image = next(few_scenes.glob("val/*.jpg"))
    loaded = (Detector.load(tmp_path / "detector.json"), Detector.load(weights, tile=128), Detector.load(weights))
    stored, tiled, whole = (own(image, 0.02).boxes for own in loaded)
    assert np.array_equal(stored, tiled) and not np.array_equal(tiled, whole)
