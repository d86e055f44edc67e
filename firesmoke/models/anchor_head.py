"""YOLOv5's head: three anchors a cell."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from firesmoke.boxes import Array
from firesmoke.models.anchors import DEFAULT_ANCHORS, fit_anchors
from firesmoke.models.description import Description
from firesmoke.models.heads import Head, by_cell, cell_indices


class AnchorHead(Head):
    """A map holds, for each of three anchors, x, y, w, h, objectness and the class logits."""

    nms_iou = 0.6
    anchors: Tensor  # (levels, 3, 2) in pixels

    def __init__(self, description: Description, channels: Sequence[int], num_classes: int) -> None:
        super().__init__(description, num_classes)
        self.register_buffer("anchors", torch.tensor([DEFAULT_ANCHORS[s] for s in self.strides], dtype=torch.float32))
        self.predict = nn.ModuleDict()
        for stride, width in zip(self.strides, channels, strict=True):
            conv = self.predict[f"s{stride}"] = nn.Conv2d(width, 3 * (5 + num_classes), 1)
            assert conv.bias is not None
            if not conv.bias.is_meta:
                bias = conv.bias.detach().view(3, -1)
                bias[:, 4] += math.log(8 / (640 / stride) ** 2)
                bias[:, 5:] += math.log(0.6 / (num_classes - 0.99999))

    def forward(self, features: Sequence[Tensor]) -> list[Tensor]:
        return [conv(x) for x, conv in zip(features, self.predict.values(), strict=True)]

    def slots(self, level: Tensor) -> Tensor:
        """A raw map as (B, H·W, 3, 5 + classes), in fp32."""
        return by_cell(level).float().reshape(level.shape[0], -1, 3, 5 + self.num_classes)

    @staticmethod
    def boxes(logits: Tensor, cells: Tensor, anchors: Tensor, stride: int) -> Tensor:
        doubled = 2 * logits.sigmoid()
        centre, half = (doubled[..., :2] - 0.5 + cells) * stride, doubled[..., 2:].square() * anchors / 2
        return torch.cat([centre - half, centre + half], -1)

    def decode(self, maps: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        boxes, scores = [], []
        for index, (level, stride) in enumerate(zip(maps, self.strides, strict=True)):
            slots = self.slots(level)
            boxes.append(self.boxes(slots[..., :4], cell_indices(level)[:, None], self.anchors[index], stride))
            objectness = slots[..., 4:5].sigmoid()
            # A lone class's logit is never trained.
            scores.append(objectness * slots[..., 5:].sigmoid() if self.num_classes > 1 else objectness)
        return torch.cat(boxes, 1).flatten(1, 2), torch.cat(scores, 1).flatten(1, 2)

    def class_rows(self) -> dict[str, Tensor]:
        rows = torch.arange(-5, self.num_classes).clamp(min=-1).repeat(3)
        return {f"predict.{level}.{name}": rows for level in self.predict for name in ("weight", "bias")}

    def fit_priors(self, box_sides: Array, rng: np.random.Generator) -> None:
        fitted = fit_anchors(box_sides, self.anchors.cpu().numpy().reshape(-1, 2), rng)
        self.anchors.copy_(torch.from_numpy(fitted).view_as(self.anchors))
