"""The total loss of each family, per image. Call a criterion outside autocast: it works in fp32.

A criterion returns named terms to add up, and `PLAIN_IOU` to watch. With several processes, each returns its own
share, and the shares sum to what one process would give for the whole batch.
"""

from collections.abc import Callable, Sequence
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits as cross_entropy

from firesmoke.errors import InputError
from firesmoke.losses.anchor_matching import match_anchors
from firesmoke.losses.dfl import distribution_focal_loss
from firesmoke.losses.iou import ciou_loss, diou_loss, giou_loss, iou_loss
from firesmoke.losses.ranks import sum_over_ranks
from firesmoke.losses.targets import Targets
from firesmoke.losses.task_aligned import assign
from firesmoke.losses.wise_iou import WiseIoU
from firesmoke.models.anchor_head import AnchorHead
from firesmoke.models.dfl_head import DFLHead
from firesmoke.models.heads import Head, by_cell
from firesmoke.registry import Factory, lookup

BoxLoss = Callable[[Tensor, Tensor], Tensor]
PLAIN_IOU = "plain_iou"  # mean 1 - IoU of the positives; unlike Wise-IoU, it is comparable across a run

_WISE_VERSIONS = {"": 3, "-v1": 1, "-v2": 2, "-v3": 3}
BOX_LOSSES: dict[str, Factory] = {
    "iou": lambda: iou_loss,
    "giou": lambda: giou_loss,
    "diou": lambda: diou_loss,
    "ciou": lambda: ciou_loss,
    **{name + end: partial(WiseIoU, version) for name in ("wiou", "wfiou") for end, version in _WISE_VERSIONS.items()},
}


class TaskAlignedCriterion(nn.Module):
    def __init__(self, head: DFLHead, box_loss: BoxLoss, favour_small: bool) -> None:
        super().__init__()
        self.box_loss, self.favour_small = box_loss, favour_small
        self.strides, self.bins, self.points, self.decode = head.strides, head.bins, head.points, head.boxes

    def forward(self, maps: Sequence[Tensor], targets: Targets) -> dict[str, Tensor]:
        raw = torch.cat([by_cell(level) for level in maps], 1)
        side_logits, logits = raw.split([4 * self.bins, raw.shape[-1] - 4 * self.bins], -1)
        side_logits, logits = side_logits.flatten(0, 1), logits.float()
        points, strides = (tensor.repeat(len(raw), 1) for tensor in self.points(maps))

        def boxes_at(slots: Tensor) -> Tensor:
            return self.decode(side_logits.index_select(0, slots), points[slots], strides[slots])

        grids = [(stride, level.shape[2], level.shape[3]) for stride, level in zip(self.strides, maps, strict=True)]
        positives = assign(boxes_at, logits, targets, grids, self.favour_small)
        slots, truth = positives.slots, targets.boxes[positives.objects]
        quality = positives.quality * targets.confidence_of(positives.objects)
        total, count = sum_over_ranks(torch.stack([quality.sum(), quality.new_full((), len(slots))])).clamp(min=1)

        wanted = torch.zeros(logits.shape, device=logits.device)
        wanted.flatten(0, 1)[slots, targets.labels[positives.objects]] = quality
        chosen, centres = side_logits.index_select(0, slots).float(), points[slots]
        predicted = self.decode(chosen, centres, strides[slots])
        distances = torch.cat([centres - truth[:, :2], truth[:, 2:] - centres], 1) / strides[slots]
        dfl = distribution_focal_loss(chosen.view(-1, 4, self.bins), distances)
        return {
            "box": 7.5 * (quality * self.box_loss(predicted, truth)).sum() / total,
            "class": 0.5 * cross_entropy(logits, wanted, targets.known[:, None].float(), reduction="sum") / total,
            "dfl": 1.5 * (quality * dfl).sum() / total,
            PLAIN_IOU: iou_loss(predicted.detach(), truth).sum() / count,
        }


class AnchorCriterion(nn.Module):
    BALANCE = {4: 4.0, 8: 4.0, 16: 1.0, 32: 0.4}  # noqa: RUF012

    def __init__(self, head: AnchorHead, box_loss: BoxLoss) -> None:
        super().__init__()
        self.box_loss, self.strides, self.slots = box_loss, head.strides, head.slots
        self.anchors = lambda: head.anchors  # read late: they are fitted, loaded and moved with the head

    def forward(self, maps: Sequence[Tensor], targets: Targets) -> dict[str, Tensor]:
        levels = [self.slots(level) for level in maps]
        found = [self._positives(index, maps[index].shape, level, targets) for index, level in enumerate(levels)]
        objects, _, predicted, class_logits = (torch.cat(parts) for parts in zip(*found, strict=True))
        sizes = [len(parts[0]) for parts in found]
        counts = sum_over_ranks(predicted.new_tensor([*sizes, len(targets.known)])).clamp(min=1)
        level_share = torch.cat([(1 / count).expand(size) for count, size in zip(counts[:-1], sizes, strict=True)])

        truth, classes = targets.boxes[objects], class_logits.shape[1]
        plain = iou_loss(predicted.detach(), truth)
        quality = 1 - (ciou_loss(predicted.detach(), truth) if self.box_loss is ciou_loss else plain)
        quality, level_share = (values * targets.confidence_of(objects) for values in (quality, level_share))
        wanted = nn.functional.one_hot(targets.labels[objects], classes).float()
        class_loss = cross_entropy(class_logits, wanted, targets.known[targets.images[objects]], reduction="none")

        objectness = predicted.new_zeros(())
        for stride, level, parts, values in zip(self.strides, levels, found, quality.split(sizes), strict=True):
            image_means = self._objectness(level, parts[1], values, targets.known).mean((1, 2))
            objectness = objectness + self.BALANCE[stride] * image_means.sum() / counts[-1]
        pixels = maps[0].shape[2] * maps[0].shape[3] * self.strides[0] ** 2
        return {
            "box": 0.05 * (level_share * self.box_loss(predicted, truth)).sum(),
            "objectness": pixels / 640**2 * objectness,
            "class": (0.5 * classes / 80 if classes > 1 else 0) * (level_share * class_loss.mean(1)).sum(),
            PLAIN_IOU: plain.sum() / counts[:-1].sum(),
        }

    def _positives(self, index: int, shape: torch.Size, level: Tensor, targets: Targets) -> tuple[Tensor, ...]:
        """One level's matches: their objects, flat slots, decoded boxes and class logits."""
        anchors, stride, (_, _, rows, columns) = self.anchors()[index], self.strides[index], shape
        objects, anchor, cells = match_anchors(targets.boxes, anchors, stride, rows, columns)
        slots = ((targets.images[objects] * rows + cells[:, 1]) * columns + cells[:, 0]) * 3 + anchor
        chosen = level.flatten(0, 2).index_select(0, slots)
        return objects, slots, AnchorHead.boxes(chosen[:, :4], cells, anchors[anchor], stride), chosen[:, 5:]

    @staticmethod
    def _objectness(level: Tensor, slots: Tensor, quality: Tensor, known: Tensor) -> Tensor:
        logits = level[..., 4]
        wanted = logits.new_zeros(logits.numel()).scatter_reduce(0, slots, quality, "amax").view_as(logits)
        # Objectness is shared by the classes, so a slot is background only as far as it predicts a labelled class.
        shares = level[..., 5:].detach().sigmoid() + 1e-9
        labelled = (shares * known[:, None, None]).sum(-1) / shares.sum(-1)
        return cross_entropy(logits, wanted, torch.where(wanted > 0, 1.0, labelled), reduction="none")


def build_criterion(head: Head, box_loss: str, favour_small: bool | None = None) -> nn.Module:
    loss = lookup("box_loss", box_loss, BOX_LOSSES)()
    if isinstance(head, DFLHead):
        return TaskAlignedCriterion(head, loss, favour_small is not False)
    assert isinstance(head, AnchorHead)
    if favour_small:
        raise InputError("favour_small makes no sense with yolov5, which assigns by anchors")
    return AnchorCriterion(head, loss)
