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

    def to(self, device: torch.device) -> "Targets":
        return Targets(*(tensor.to(device, non_blocking=True) for tensor in vars(self).values()))
