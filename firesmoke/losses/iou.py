"""The IoU family on matched pairs of boxes: (N, 4) and (N, 4) give (N,)."""

import math

import torch
from torch import Tensor

EPSILON = 1e-7


class Overlap:
    """The geometry that every member of the family is made of."""

    def __init__(self, predicted: Tensor, truth: Tensor) -> None:
        self.predicted, self.truth = predicted, truth
        self.predicted_sides, self.true_sides = predicted[:, 2:] - predicted[:, :2], truth[:, 2:] - truth[:, :2]
        shared = torch.minimum(predicted[:, 2:], truth[:, 2:]) - torch.maximum(predicted[:, :2], truth[:, :2])
        intersection = _area(shared.clamp(min=0))
        self.union = _area(self.predicted_sides) + _area(self.true_sides) - intersection + EPSILON
        self.iou = intersection / self.union
        self.loss = (1 - self.iou).clamp(min=0)
        self.hull = torch.maximum(predicted[:, 2:], truth[:, 2:]) - torch.minimum(predicted[:, :2], truth[:, :2])

    def centre_gap(self) -> Tensor:
        """The squared distance between the centres."""
        gap = self.predicted - self.truth
        return _squared_length(gap[:, :2] + gap[:, 2:]) / 4

    def diagonal(self) -> Tensor:
        """The squared diagonal of the smallest box around both."""
        return _squared_length(self.hull) + EPSILON


def _area(sides: Tensor) -> Tensor:
    return sides[:, 0] * sides[:, 1]


def _squared_length(vectors: Tensor) -> Tensor:
    return vectors[:, 0].square() + vectors[:, 1].square()


def _slope(sides: Tensor) -> Tensor:
    return torch.atan(sides[:, 0] / (sides[:, 1] + EPSILON))


def iou_loss(predicted: Tensor, truth: Tensor) -> Tensor:
    return Overlap(predicted, truth).loss


def giou_loss(predicted: Tensor, truth: Tensor) -> Tensor:
    pair = Overlap(predicted, truth)
    hull_area = _area(pair.hull) + EPSILON
    return pair.loss + (hull_area - pair.union) / hull_area


def diou_loss(predicted: Tensor, truth: Tensor) -> Tensor:
    pair = Overlap(predicted, truth)
    return pair.loss + pair.centre_gap() / pair.diagonal()


def ciou_loss(predicted: Tensor, truth: Tensor) -> Tensor:
    pair = Overlap(predicted, truth)
    shape = (_slope(pair.true_sides) - _slope(pair.predicted_sides)).square() * (4 / math.pi**2)
    return pair.loss + pair.centre_gap() / pair.diagonal() + (shape / (pair.loss + shape + EPSILON)).detach() * shape
