"""YOLOv5's assignment: by side ratio, in the object's cell and its two nearest neighbours."""

import torch
from torch import Tensor

from firesmoke.models.anchors import MAX_RATIO


def match_anchors(boxes: Tensor, anchors: Tensor, stride: int, rows: int, columns: int) -> tuple[Tensor, ...]:
    """The positives of one level: object (N,), anchor (N,) and cell (N, 2) as x, y."""
    ratio = (boxes[:, None, 2:] - boxes[:, None, :2]) / anchors
    fits = torch.maximum(ratio, 1 / ratio).amax(-1) < MAX_RATIO

    limits = boxes.new_tensor([columns, rows])
    centre = (boxes[:, :2] + boxes[:, 2:]) / (2 * stride)
    near_start, near_end = ((gap % 1 < 0.5) & (gap > 1) for gap in (centre, limits - centre))
    used = torch.cat([torch.ones_like(near_start[:, :1]), near_start, near_end], 1)
    shifts = boxes.new_tensor([[0, 0], [-0.5, 0], [0, -0.5], [0.5, 0], [0, 0.5]])

    objects, anchor, shift = (fits[:, :, None] & used[:, None]).nonzero(as_tuple=True)
    return objects, anchor, torch.minimum((centre[objects] + shifts[shift]).floor().clamp(min=0), limits - 1).long()
