"""YOLOv8's head: no anchors, and a distribution for each side of a box."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from firesmoke.models.blocks import Conv
from firesmoke.models.description import Description
from firesmoke.models.families import layout
from firesmoke.models.heads import Head, by_cell, cell_indices


def _branch(inputs: int, width: int, outputs: int, bias: float, is_light: bool) -> nn.Sequential:
    last = nn.Conv2d(width, outputs, 1)
    assert last.bias is not None
    nn.init.constant_(last.bias, bias)
    return nn.Sequential(Conv(inputs, width, 3), nn.Identity() if is_light else Conv(width, width, 3), last)


def _run_at(branch: nn.Module, x: Tensor, xy: Tensor) -> Tensor:
    """A branch's output (N, C) at some cells of one image. For a few cells, only the 5x5 patches that they see run."""
    (rows, columns), count = x.shape[2:], len(xy)
    padded = count + -count % 4  # each batch size costs a compiled kernel
    if min(rows, columns) < 5 or 32 * padded > rows * columns:
        return branch(x)[0].permute(1, 2, 0)[xy[:, 1], xy[:, 0]]
    # A patch is pushed inside the map, so that at an edge its zero padding is the map's own.
    corners = torch.minimum((xy - 2).clamp(min=0), xy.new_tensor([columns - 5, rows - 5]))
    spans = corners[torch.arange(padded) % count, :, None] + torch.arange(5)
    patches = by_cell(x)[0].index_select(0, (spans[:, 1, :, None] * columns + spans[:, 0, None]).flatten())
    outputs, within = branch(patches.view(padded, 5, 5, -1).permute(0, 3, 1, 2)), xy - corners
    return outputs[torch.arange(count), :, within[:, 1], within[:, 0]]


class DFLHead(Head):
    """A map holds 4·bins side logits, then the class logits."""

    nms_iou = 0.7

    def __init__(self, description: Description, channels: Sequence[int], num_classes: int) -> None:
        super().__init__(description, num_classes)
        self.bins = description.dfl_bins
        reference = channels[self.strides.index(8)]
        box_width, class_width = max(64, reference // 4), max(reference, min(num_classes, 100))
        if light := layout(description).light_head:
            box_width = class_width = light
        self.box, self.classify = nn.ModuleDict(), nn.ModuleDict()
        for stride, width in zip(self.strides, channels, strict=True):
            prior = math.log(5 / num_classes / (640 / stride) ** 2)
            self.box[f"s{stride}"] = _branch(width, box_width, 4 * self.bins, 1.0, bool(light))
            self.classify[f"s{stride}"] = _branch(width, class_width, num_classes, prior, bool(light))

    def forward(self, features: Sequence[Tensor]) -> list[Tensor]:
        branches = zip(features, self.box.values(), self.classify.values(), strict=True)
        return [torch.cat([box(x), classify(x)], 1) for x, box, classify in branches]

    def points(self, maps: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        """Every cell's centre (N, 2) in pixels, and its stride (N, 1)."""
        cells = [cell_indices(level) for level in maps]
        strides = torch.cat([torch.full_like(xy[:, :1], s) for xy, s in zip(cells, self.strides, strict=True)])
        return (torch.cat(cells) + 0.5) * strides, strides

    def boxes(self, side_logits: Tensor, points: Tensor, strides: Tensor | int) -> Tensor:
        """(..., 4·bins) logits to (..., 4) boxes: each side lies at the mean of its distribution."""
        shares = side_logits.float().reshape(*side_logits.shape[:-1], 4, self.bins).softmax(-1)
        # Not a matrix product, which runtimes would lower to bf16 or INT8 along with the convolutions.
        reach = (shares * torch.arange(self.bins, device=shares.device, dtype=shares.dtype)).sum(-1) * strides
        return torch.cat([points - reach[..., :2], points + reach[..., 2:]], -1)

    def decode(self, maps: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        raw = torch.cat([by_cell(level) for level in maps], 1)
        side_logits, class_logits = raw.split([4 * self.bins, self.num_classes], -1)
        return self.boxes(side_logits, *self.points(maps)), class_logits.float().sigmoid()

    def detect(self, features: Sequence[Tensor], floor: float) -> tuple[Tensor, Tensor]:
        if not floor or len(features[0]) > 1:
            return super().detect(features, floor)
        boxes, scores = [], []
        for x, stride, box, classify in zip(
            features, self.strides, self.box.values(), self.classify.values(), strict=True
        ):
            every = by_cell(classify(x))[0].float().sigmoid()
            cells = (~(every.amax(1) < floor)).nonzero()[:, 0]  # keeps NaN, which the caller must see
            xy = torch.stack([cells % x.shape[3], cells // x.shape[3]], 1)
            side_logits = _run_at(box, x, xy) if len(cells) else every.new_empty(0, 4 * self.bins)
            boxes.append(self.boxes(side_logits, (xy + 0.5) * stride, stride))
            scores.append(every[cells])
        return torch.cat(boxes)[None], torch.cat(scores)[None]

    def class_rows(self) -> dict[str, Tensor]:
        rows = torch.arange(self.num_classes)
        return {f"classify.{level}.2.{name}": rows for level in self.classify for name in ("weight", "bias")}
