"""The labels of a batch."""

from dataclasses import dataclass

import torch
from torch import Tensor


@dataclass(frozen=True)
class Targets:
    """All objects of a batch in one list, so that an image with 2,000 of them pads no other."""

    boxes: Tensor  # (N, 4) in input pixels
    labels: Tensor  # (N,)
    images: Tensor  # (N,) position in the batch
    known: Tensor  # (B, classes): false where the image's dataset does not label that class
    confidence: Tensor | float = 1.0  # (N,) a teacher's scores; labels are certain

    def confidence_of(self, objects: Tensor) -> Tensor | float:
        return self.confidence[objects] if isinstance(self.confidence, Tensor) else self.confidence

    def to(self, device: torch.device) -> "Targets":
        values = vars(self).values()
        return Targets(*(v.to(device, non_blocking=True) if isinstance(v, Tensor) else v for v in values))
