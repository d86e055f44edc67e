"""Task-aligned assignment, computed only for the points inside each box."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from firesmoke.losses.iou import ciou_loss
from firesmoke.losses.targets import Targets

Grid = tuple[int, int, int]  # stride, rows, columns
TOP_POINTS = 10
SMALL_SIDE = 16


@dataclass(frozen=True)
class Assignment:
    slots: Tensor  # each positive's flat index into (image, point)
    objects: Tensor
    quality: Tensor  # the soft class target


def points_inside(boxes: Tensor, grids: Sequence[Grid]) -> tuple[Tensor, Tensor]:
    """(box, point) for every cell centre strictly inside a box, by box. Points are numbered across the levels."""
    table = torch.tensor(grids, device=boxes.device)
    strides, limits, cells = table[:, :1], table[:, [2, 1]], table[:, 1] * table[:, 2]
    first = ((boxes[:, None, :2] / strides - 0.5).floor().long() + 1).clamp(min=0)
    stop = torch.minimum((boxes[:, None, 2:] / strides - 0.5).ceil().long(), limits)
    span = (stop - first).clamp(min=0).flatten(0, 1)
    corner = (cells.cumsum(0) - cells + first[..., 1] * limits[:, 0] + first[..., 0]).flatten()
    counts = span[:, 0] * span[:, 1]
    patch = torch.repeat_interleave(counts)  # a patch is one box on one level
    within = torch.arange(len(patch), device=boxes.device) - (counts.cumsum(0) - counts)[patch]
    columns = span[patch, 0]
    return patch // len(grids), corner[patch] + within // columns * limits[patch % len(grids), 0] + within % columns


def _group_max(values: Tensor, groups: Tensor, count: int) -> Tensor:
    """For each value, the largest in its group."""
    return values.new_zeros(count).scatter_reduce(0, groups, values, "amax", include_self=False)[groups]


def soft_targets(alignment: Tensor, overlap: Tensor, objects: Tensor, count: int, guard: float = 1e-9) -> Tensor:
    """Scale each object's alignments so that the best equals its best overlap."""
    return alignment * _group_max(overlap, objects, count) / (_group_max(alignment, objects, count) + guard)


@torch.no_grad()
def assign(
    boxes_at: Callable[[Tensor], Tensor], logits: Tensor, targets: Targets, grids: Sequence[Grid], favour_small: bool
) -> Assignment:
    """Choose the positives. `logits` is (B, points, classes), and `boxes_at` decodes the boxes at given slots.

    `favour_small` gives tiny objects candidates, and keeps the guard from swamping their tiny alignments.
    """
    reach, slot_count = targets.boxes, logits.shape[0] * logits.shape[1]
    if favour_small:
        missing = (SMALL_SIDE - (reach[:, 2:] - reach[:, :2])).clamp(min=0) / 2
        reach = reach + torch.cat([-missing, missing], 1)
    objects, points = points_inside(reach, grids)
    slots = targets.images[objects] * logits.shape[1] + points
    overlap = (1 - ciou_loss(boxes_at(slots), targets.boxes[objects])).clamp(min=0).nan_to_num()
    alignment = logits.flatten(0, 1)[slots, targets.labels[objects]].sigmoid().sqrt() * overlap**6

    # Non-negative floats order like their bits, so one integer sort ranks the points within each object.
    order = ((objects << 32) - alignment.nan_to_num().view(torch.int32)).argsort(stable=True)
    pairs = torch.arange(len(order), device=order.device)
    counts = torch.bincount(objects, minlength=len(reach))
    kept = torch.zeros_like(objects)
    kept[order] = (pairs - (counts.cumsum(0) - counts)[objects] < TOP_POINTS).long()

    claims = kept.new_zeros(slot_count).index_add_(0, slots, kept)[slots]
    bid = (overlap.view(torch.int32).long() << 32) - pairs  # the earlier object wins a tie
    positive = torch.where(claims > 1, bid == _group_max(bid, slots, slot_count), kept > 0).nonzero()[:, 0]
    guard = 1e-36 if favour_small else 1e-9
    quality = soft_targets(alignment[positive], overlap[positive], objects[positive], len(reach), guard)
    return Assignment(slots[positive], objects[positive], quality)
