"""Wise-IoU v1 to v3. The ensemble paper's WFIoU is the same function."""

import math

import torch
from torch import Tensor, nn

from firesmoke.losses.iou import EPSILON, Overlap
from firesmoke.losses.ranks import sum_over_ranks


def focusing_gain(outlierness: Tensor, alpha: float = 1.9, delta: float = 3.0) -> Tensor:
    """Version 3's weight for each box: highest for ordinary boxes, low for easy and hopeless ones."""
    # The exponential form stays finite at 0, where the logarithmic one does not.
    return outlierness / delta * torch.exp((delta - outlierness) * math.log(alpha))


class WiseIoU(nn.Module):
    """Call it once a batch, on all positives: in training mode each call moves the running mean."""

    mean: Tensor

    def __init__(self, version: int = 3, momentum: float = 0.01) -> None:
        super().__init__()
        self.version, self.momentum = version, momentum
        self.register_buffer("mean", torch.tensor(1.0))

    def forward(self, predicted: Tensor, truth: Tensor) -> Tensor:
        pair = Overlap(predicted, truth)
        loss = torch.exp(pair.centre_gap() / pair.diagonal().detach()) * pair.loss
        if self.version == 1:
            return loss
        if self.training:
            self._track(pair.loss.detach())
        outlierness = pair.loss.detach() / self.mean.clamp(min=EPSILON)
        return loss * (outlierness.sqrt() if self.version == 2 else focusing_gain(outlierness))

    def _track(self, losses: Tensor) -> None:
        total, count = sum_over_ranks(torch.stack([losses.sum(), losses.new_full((), len(losses))]))
        batch_mean = (total / count).to(self.mean.dtype)  # NaN without positives
        self.mean.copy_(torch.where(batch_mean.isfinite(), self.mean.lerp(batch_mean, self.momentum), self.mean))
