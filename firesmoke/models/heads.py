"""Heads: features to raw maps, and raw maps to boxes and scores."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from firesmoke.boxes import Array
from firesmoke.models.anchors import DEFAULT_ANCHORS, fit_anchors
from firesmoke.models.blocks import Conv
from firesmoke.models.description import Description


def cell_indices(level: Tensor) -> Tensor:
    """(x, y) of every cell of a (B, C, H, W) map, row by row: (H·W, 2)."""
    y, x = (torch.arange(side, device=level.device, dtype=torch.float32) for side in level.shape[2:])
    return torch.stack(torch.meshgrid(y, x, indexing="ij")[::-1], -1).reshape(-1, 2)


def by_cell(level: Tensor) -> Tensor:
    """(B, C, H, W) as (B, H·W, C), which costs nothing in channels-last memory."""
    return level.permute(0, 2, 3, 1).flatten(1, 2)


class Head(nn.Module, ABC):
    nms_iou: float

    def __init__(self, description: Description, num_classes: int) -> None:
        super().__init__()
        self.strides, self.num_classes = description.levels, num_classes

    @abstractmethod
    def decode(self, maps: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        """Boxes (B, N, 4) in input pixels and scores (B, N, classes), in fp32."""

    @abstractmethod
    def class_rows(self) -> dict[str, Tensor]:
        """For each tensor with a row per class, the class of every row, or -1 for a row that all classes share."""

    def fit_priors(self, box_sides: Array, rng: np.random.Generator) -> None:
        """Adapt to the training boxes' (width, height) in input pixels, where the head has anything to adapt."""


def _branch(inputs: int, width: int, outputs: int, bias: float) -> nn.Sequential:
    last = nn.Conv2d(width, outputs, 1)
    assert last.bias is not None
    nn.init.constant_(last.bias, bias)
    return nn.Sequential(Conv(inputs, width, 3), Conv(width, width, 3), last)


class DFLHead(Head):
    """YOLOv8's decoupled head. A map holds 4·bins side logits, then the class logits."""

    nms_iou = 0.7

    def __init__(self, description: Description, channels: Sequence[int], num_classes: int) -> None:
        super().__init__(description, num_classes)
        self.bins = description.dfl_bins
        reference = channels[self.strides.index(8)]
        box_width, class_width = max(64, reference // 4), max(reference, min(num_classes, 100))
        self.box, self.classify = nn.ModuleDict(), nn.ModuleDict()
        for stride, width in zip(self.strides, channels, strict=True):
            prior = math.log(5 / num_classes / (640 / stride) ** 2)
            self.box[f"s{stride}"] = _branch(width, box_width, 4 * self.bins, 1.0)
            self.classify[f"s{stride}"] = _branch(width, class_width, num_classes, prior)

    def forward(self, features: Sequence[Tensor]) -> list[Tensor]:
        branches = zip(features, self.box.values(), self.classify.values(), strict=True)
        return [torch.cat([box(x), classify(x)], 1) for x, box, classify in branches]

    def points(self, maps: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        """Every cell's centre (N, 2) in pixels, and its stride (N, 1)."""
        cells = [cell_indices(level) for level in maps]
        strides = torch.cat([torch.full_like(xy[:, :1], s) for xy, s in zip(cells, self.strides, strict=True)])
        return (torch.cat(cells) + 0.5) * strides, strides

    def boxes(self, side_logits: Tensor, points: Tensor, strides: Tensor) -> Tensor:
        """(..., 4·bins) logits to (..., 4) boxes: each side lies at the mean of its distribution."""
        shares = side_logits.float().reshape(*side_logits.shape[:-1], 4, self.bins).softmax(-1)
        # Not a matrix product, which runtimes would lower to bf16 or INT8 along with the convolutions.
        reach = (shares * torch.arange(self.bins, device=shares.device, dtype=shares.dtype)).sum(-1) * strides
        return torch.cat([points - reach[..., :2], points + reach[..., 2:]], -1)

    def decode(self, maps: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        raw = torch.cat([by_cell(level) for level in maps], 1)
        side_logits, class_logits = raw.split([4 * self.bins, self.num_classes], -1)
        return self.boxes(side_logits, *self.points(maps)), class_logits.float().sigmoid()

    def class_rows(self) -> dict[str, Tensor]:
        rows = torch.arange(self.num_classes)
        return {f"classify.{level}.2.{name}": rows for level in self.classify for name in ("weight", "bias")}


class AnchorHead(Head):
    """YOLOv5's head. A map holds, for each of three anchors, x, y, w, h, objectness and the class logits."""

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
