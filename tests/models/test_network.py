import json
from dataclasses import replace

import pytest
import safetensors.torch
import torch

from firesmoke import Detector, InputError
from firesmoke.engine import train
from firesmoke.models import build_model
from firesmoke.models.card import read_header
from firesmoke.models.weights import load_network, load_tensors, save_tensors, transfer
from tests.helpers import quick, write

EVERYTHING = {"attention": ["biformer", "simam", "se"], "neck_conv": "gsconv", "pooling": "sppfcspc", "fusion": "bifpn"}


@pytest.mark.parametrize(
    ("model", "switches"),
    [
        *((f"{base}-n", {}) for base in ("yolov8", "smoke", "yolov5", "wsb", "wss")),
        ("yolov8-n", EVERYTHING | {"levels": [4, 8, 16, 32], "dfl_bins": 8}),
        ("yolov5-n", EVERYTHING | {"levels": [4, 8, 16, 32]}),
    ],
)
def test_builds_trains_saves_and_reloads(model, switches, few_scenes):
    run = train(quick([few_scenes], model=model, batch_size=8, weight_decay=0, **switches))
    network, card = load_network(run.last)
    torch.manual_seed(0)
    fresh = build_model(model, 2, **switches)
    assert card.description == fresh.description
    moved = [not torch.equal(new, old) for new, old in zip(network.parameters(), fresh.parameters(), strict=True)]
    assert sum(moved) > 0.85 * len(moved)
    assert len(Detector.load(run.last)(few_scenes / "val/0000.jpg", threshold=0)) > 0


@pytest.mark.parametrize(("name", "points"), [("smoke-n", 1), ("wsb-n", 3)])
@pytest.mark.parametrize(("height", "width"), [(32, 32), (96, 224), (352, 64)])
def test_any_multiple_of_32_and_folding_changes_nothing(name, points, height, width):
    torch.manual_seed(0)
    network, images = build_model(name, 2), torch.rand(2, 3, height, width)
    with torch.no_grad():
        network(images)  # gives the batch norms statistics to fold
        boxes, scores = network.head.decode(network.eval()(images))
        torch.testing.assert_close(network.head.decode(network.fold()(images)), (boxes, scores), atol=1e-3, rtol=1e-4)
    assert scores.shape == (2, points * sum(height * width // stride**2 for stride in (8, 16, 32)), 2)


def test_other_sides_are_refused():
    with pytest.raises(InputError, match="multiples of 32"):
        build_model("yolov8-n", 1)(torch.zeros(1, 3, 100, 64))


def test_dfl_decoding():
    head, logits = build_model("yolov8-n", 1).head, torch.zeros(4, 16)
    logits[0, 2:4] = torch.tensor([2.0, 1])
    box = head.boxes(logits.flatten(), torch.tensor([100.0, 100]), torch.tensor([8.0]))
    assert box.tolist() == pytest.approx([100 - 8 * 5.721617, 40, 160, 160], abs=1e-4)


def test_anchor_decoding_and_the_lone_class():
    head = build_model("yolov5-n", 1).head
    boxes, scores = head.decode([torch.zeros(1, 18, 64 // stride, 96 // stride) for stride in (8, 16, 32)])
    assert boxes[0, (2 * 12 + 5) * 3 + 1].tolist() == [44 - 8, 20 - 15, 44 + 8, 20 + 15]
    assert (scores == 0.5).all()


@pytest.mark.parametrize(
    ("name", "switches", "message"),
    [
        ("wsb-n", {"dfl_bins": 8}, "dfl_bins makes no sense with yolov5"),
        ("yolov8-n", {"biformer_picks": 2}, "biformer_picks makes no sense"),
        ("yolov8-n", {"levels": [16, 32]}, "levels must be"),
        ("smoke-n", {"backbone": "other"}, "biformer replaces a stage"),
        ("yolov8-n", {"attention": ["cbam"]}, "unknown block 'cbam'"),
        ("yolo-n", {}, "unknown model"),
    ],
)
def test_senseless_combinations_are_named(name, switches, message):
    with pytest.raises(InputError, match=message):
        build_model(name, 2, **switches)


def test_a_switch_leaves_the_other_weights_loadable():
    fresh = transfer(build_model("yolov8-n", 1), ["fire"], build_model("smoke-n", 1), ["fire"])
    assert {".".join(name.split(".")[:3]) for name in fresh} == {
        "backbone.stages.s16",
        "neck.down.s16",
        "neck.down.s32",
    }


@pytest.mark.parametrize("name", ["yolov8-n", "yolov5-n"])
def test_transfer_follows_class_names(name):
    old, new, images = build_model(name, 2).eval(), build_model(name, 3).eval(), torch.rand(1, 3, 64, 64)
    assert transfer(old, ["fire", "smoke"], new, ["smoke", "dust", "fire"]) == []
    (old_boxes, old_scores), (boxes, scores) = (network.head.decode(network(images)) for network in (old, new))
    torch.testing.assert_close((boxes, scores[..., [2, 0]]), (old_boxes, old_scores))


def test_wrong_weights_files_are_refused(smoke_run, tmp_path):
    card, tensors, path = read_header(smoke_run.best)[0], load_tensors(smoke_run.best), tmp_path / "w.safetensors"
    cases = {
        "newer than this firesmoke": replace(card, format_version=99),
        "does not fit": replace(card, description=replace(card.description, scale="x")),
        "unknown block 'os.system'": replace(card, description=replace(card.description, pooling="os.system")),
        "image_size": replace(card, image_size=10**9),
    }
    for message, wrong in cases.items():
        save_tensors(path, tensors, wrong)
        with pytest.raises(InputError, match=message):
            Detector.load(path)
    foreign = safetensors.torch.save({"a": torch.zeros(1)}, {"firesmoke": json.dumps([1])})
    for content in (b"", b"PK\x03\x04 a pickle", smoke_run.best.read_bytes()[:-9], foreign):
        with pytest.raises(InputError, match=r"w\.safetensors"):
            Detector.load(write(path, content))


@pytest.mark.parametrize("passing", [0, 1, 7, 40, 900])
def test_skipping_weak_cells_changes_no_box(passing):
    torch.manual_seed(passing)
    head = build_model("yolov8-n", 2).head.requires_grad_(False)
    features = [torch.randn(1, 64 << level, 48 >> level, 40 >> level) for level in range(3)]
    for x in features:
        x[:, :, 0, 0] *= 9  # so that cells at the edge pass
        x[:, :, -2, -1] *= 9
    boxes, scores = head.eval().decode(head(features))
    floor = scores[0].amax(1).sort(descending=True).values[passing].item() + 1e-9
    kept = scores.amax(2) >= floor
    torch.testing.assert_close(head.detect(features, floor), (boxes[kept][None], scores[kept][None]))
