"""What every head does: features to raw maps, and raw maps to boxes and scores."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from firesmoke.boxes import Array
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

    def detect(self, features: Sequence[Tensor], floor: float) -> tuple[Tensor, Tensor]:
        """`decode` of this head's maps. It may leave out boxes that score below `floor`, and so compute less."""
        return self.decode(self(features))

    def fit_priors(self, box_sides: Array, rng: np.random.Generator) -> None:
        """Adapt to the training boxes' (width, height) in input pixels, where the head has anything to adapt."""
