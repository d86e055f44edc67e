import numpy as np
import pytest
import torch
from torch.nn.functional import binary_cross_entropy_with_logits as cross_entropy

from firesmoke.losses.anchor_matching import match_anchors
from firesmoke.losses.criteria import build_criterion
from firesmoke.losses.iou import ciou_loss
from firesmoke.losses.targets import Targets
from firesmoke.losses.task_aligned import assign, soft_targets
from firesmoke.models import build_model
from tests.helpers import random_boxes

GRIDS = [(8, 12, 16), (16, 6, 8), (32, 3, 4)]


def targets_of(boxes, labels, images, known=((True, True), (True, True))):
    return Targets(
        torch.tensor(np.reshape(boxes, (-1, 4))).float(),
        torch.tensor(labels).long(),
        torch.tensor(images).long(),
        torch.tensor(known),
    )


def random_case(name, seed):
    rng = np.random.default_rng(seed)
    torch.manual_seed(seed)
    head = build_model(name, 2).head
    maps = [torch.randn(2, 66 if name == "yolov8-n" else 21, rows, columns) for _, rows, columns in GRIDS]
    boxes = random_boxes(rng, 9, extent=60, largest=66).clip(0, [128, 96, 128, 96])
    return head, maps, targets_of(boxes, rng.integers(2, size=9), rng.integers(2, size=9))


def plain_assignment(boxes, scores, points, targets):
    """Task-aligned assignment, one object and one point at a time."""
    rows, owners = {}, {}
    for index, (box, label, image) in enumerate(
        zip(targets.boxes, targets.labels, targets.images.tolist(), strict=True)
    ):
        overlaps = (1 - ciou_loss(boxes[image], box.expand(len(points), 4))).clamp(min=0)
        inside = [p for p, (x, y) in enumerate(points.tolist()) if box[0] < x < box[2] and box[1] < y < box[3]]
        rows[index] = {
            (image, p): (float(scores[image, p, label] ** 0.5 * overlaps[p] ** 6), float(overlaps[p])) for p in inside
        }
        for slot in sorted(rows[index], key=lambda slot: -rows[index][slot][0])[:10]:
            owners.setdefault(slot, []).append(index)
    for slot, claims in owners.items():
        owners[slot] = (
            claims[0] if len(claims) == 1 else max((o for o in rows if slot in rows[o]), key=lambda o: rows[o][slot][1])
        )
    result = {}
    for slot, owner in owners.items():
        best_t, best_u = np.max([rows[owner][s] for s, o in owners.items() if o == owner], 0)
        result[slot[0] * len(points) + slot[1]] = (
            owner,
            pytest.approx(rows[owner][slot][0] * best_u / (best_t + 1e-9), abs=1e-5),
        )
    return result


@pytest.mark.parametrize("seed", range(6))
def test_assignment_equals_the_plain_procedure(seed):
    head, maps, targets = random_case("yolov8-n", seed)
    boxes, scores = head.decode(maps)
    found = assign(lambda slots: boxes.flatten(0, 1)[slots], scores.logit(), targets, GRIDS, favour_small=False)
    rows = zip(found.slots.tolist(), found.objects.tolist(), found.quality.tolist(), strict=True)
    assert {slot: (owner, quality) for slot, owner, quality in rows} == plain_assignment(
        boxes, scores, head.points(maps)[0], targets
    )


def test_soft_target_vector():
    score, overlap = torch.tensor([0.25, 0.64, 0.04]), torch.tensor([0.8, 0.6, 0.9])
    quality = soft_targets(score.sqrt() * overlap**6, overlap, torch.zeros(3, dtype=torch.long), 1)
    assert quality.tolist() == pytest.approx([0.9, 0.256289, 0.729823], abs=1e-5)


def test_a_tiny_object_is_background_unless_favoured():
    head, maps, _ = random_case("yolov8-n", 0)
    boxes, scores = head.decode([level * 0 for level in maps])
    tiny = targets_of([61, 45, 67, 51], [0], [0])
    plain, favoured = (
        assign(lambda s: boxes.flatten(0, 1)[s], scores.logit(), tiny, GRIDS, flag) for flag in (False, True)
    )
    assert len(plain.slots) == 0
    assert favoured.quality.max().item() == pytest.approx(36 / 120**2 - 32 / (2 * 120**2), rel=0.01)


def test_anchor_matching_vector():
    head, box = build_model("yolov5-n", 1).head, torch.tensor([[78.0, 47, 120, 77]])
    levels = [
        match_anchors(box, anchors, s, 640 // s, 640 // s)
        for anchors, s in zip(head.anchors, head.strides, strict=True)
    ]
    assert [len(anchor.unique()) for _, anchor, _ in levels] == [2, 3, 1]
    assert sum(len(objects) for objects, _, _ in levels) == 18
    assert set(map(tuple, levels[0][2].tolist())) == {(12, 7), (11, 7), (12, 8)}


def test_yolov8_total_equals_the_formula():
    head, maps, targets = random_case("yolov8-n", 1)
    (boxes, scores), (points, strides) = head.decode(maps), head.points(maps)
    sides = torch.cat([level[:, :64].flatten(2) for level in maps], 2).mT.unflatten(2, (4, 16)).log_softmax(-1)
    wanted, box, dfl = torch.zeros_like(scores), 0, 0
    for slot, (owner, quality) in plain_assignment(boxes, scores, points, targets).items():
        (image, point), truth, quality = divmod(slot, len(points)), targets.boxes[owner], quality.expected
        wanted[image, point, targets.labels[owner]] = quality
        box += quality * ciou_loss(boxes[image, point][None], truth[None]).item()
        for logs, y in zip(
            sides[image, point], ((truth - points[point].repeat(2)).abs() / strides[point]).tolist(), strict=True
        ):
            dfl -= quality / 4 * float((int(y) + 1 - y) * logs[int(y)] + (y - int(y)) * logs[int(y) + 1])
    expected = np.array([7.5 * box, 0.5 * cross_entropy(scores.logit(), wanted, reduction="sum"), 1.5 * dfl]) / max(
        wanted.sum().item(), 1
    )
    losses = build_criterion(head, "ciou", favour_small=False)(maps, targets)
    assert [losses[name].item() for name in ("box", "class", "dfl")] == pytest.approx(expected, rel=1e-4)


def test_yolov5_total_equals_the_formula():
    head, maps, targets = random_case("yolov5-n", 1)
    expected = np.zeros(3)
    for level, anchors, (stride, rows, columns), balance in zip(maps, head.anchors, GRIDS, (4, 1, 0.4), strict=True):
        raw, wanted, terms = level.view(2, 3, 7, rows, columns), torch.zeros(2, 3, rows, columns), []
        for owner, anchor, (x, y) in zip(
            *(m.tolist() for m in match_anchors(targets.boxes, anchors, stride, rows, columns)), strict=True
        ):
            slot = targets.images[owner], anchor, y, x
            t = raw[slot[0], anchor, :, y, x]
            centre, size = (
                (2 * t[:2].sigmoid() - 0.5 + torch.tensor([x, y])) * stride,
                (2 * t[2:4].sigmoid()) ** 2 * anchors[anchor],
            )
            loss = ciou_loss(torch.cat([centre - size / 2, centre + size / 2])[None], targets.boxes[owner][None]).item()
            wanted[slot] = max(wanted[slot], 1 - loss)
            terms.append(
                (0.05 * loss, 0, 0.5 * 2 / 80 * cross_entropy(t[5:], torch.eye(2)[targets.labels[owner]]).item())
            )
        expected += np.mean(terms, 0) if terms else 0
        expected[1] += 96 * 128 / 640**2 * balance * cross_entropy(raw[:, :, 4], wanted).item()
    losses = build_criterion(head, "ciou")(maps, targets)
    assert [losses[name].item() for name in ("box", "objectness", "class")] == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("name", ["smoke-n", "wsb-n"])
def test_a_batch_without_objects_reaches_every_parameter(name):
    network = build_model(name, 2)
    criterion = build_criterion(network.head, "wiou")
    losses = criterion(network(torch.rand(2, 3, 64, 64)), targets_of([], [], []))
    sum(losses.values()).backward()
    assert losses["box"] == 0
    assert criterion.box_loss.mean == 1
    assert all(parameter.grad.isfinite().all() for parameter in network.parameters())


@pytest.mark.parametrize(("name", "channels"), [("yolov8-n", [65]), ("yolov5-n", [6, 13, 20])])
def test_a_class_that_was_not_labelled_gets_no_gradient(name, channels):
    head, maps, _ = random_case(name, 0)
    maps = [level.requires_grad_() for level in maps]
    targets = targets_of([[10, 10, 50, 60]] * 2, [0, 0], [0, 1], known=[[True, False], [True, True]])
    sum(build_criterion(head, "ciou")(maps, targets).values()).backward()
    assert all((level.grad[0, channels] == 0).all() for level in maps)
    assert maps[0].grad[1, channels].any()
