"""Augmentation in two steps: draw a plan for a sample, then render it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import cv2
import numpy as np

from firesmoke.boxes import Array, area, clip, rescale, sides
from firesmoke.data.dataset import Sample
from firesmoke.data.letterbox import GREY, fitted_size

Rotation = Literal["none", "corners", "ellipse"]
PAPER_ANGLES = (0, 60, 120)


@dataclass(frozen=True)
class Strengths:
    mosaic: float = 1.0
    zoom: float = 0.5
    shift: float = 0.1
    hsv: tuple[float, float, float] = (0.015, 0.7, 0.4)
    flip: float = 0.5
    rotation: Rotation = "none"


@dataclass(frozen=True)
class Plan:
    tiles: list[tuple[Sample, Array]]  # each image, and the 3x3 matrix from its fitted pixels to the output
    gains: Array  # hue, saturation, value
    boxes: Array
    labels: Array


def _translation(offset: Sequence[float] | Array) -> Array:
    return np.array([[1, 0, offset[0]], [0, 1, offset[1]], [0, 0, 1]], float)


def rotation_about(centre: Sequence[float] | Array, degrees: float) -> Array:
    """Counter-clockwise, as seen with y pointing down."""
    return np.vstack([cv2.getRotationMatrix2D((float(centre[0]), float(centre[1])), degrees, 1), [0, 0, 1]])


def move_boxes(boxes: Array, matrix: Array, ellipse: bool = False) -> Array:
    """The upright box around each moved box, or around its moved inscribed ellipse."""
    linear, half = matrix[:2, :2].T, sides(boxes) / 2
    centre = (boxes[:, :2] + half) @ linear + matrix[:2, 2]
    half = np.sqrt(half**2 @ linear**2) if ellipse else half @ np.abs(linear)
    return np.concatenate([centre - half, centre + half], 1)


def draw_plan(
    first: Sample, partners: Sequence[Sample], size: int, strengths: Strengths, rng: np.random.Generator
) -> Plan:
    """A mosaic of `first` and three of `partners`, or `first` alone, then zoom, shift, flip and rotation."""
    if rng.random() < strengths.mosaic:
        samples = [partners[index] for index in rng.integers(len(partners), size=3)]
        samples.insert(rng.integers(4), first)
        joint, reach = rng.uniform(-size / 2, size / 2, 2), [(1, 1), (0, 1), (1, 0), (0, 0)]
    else:
        samples, joint, reach = [first], np.zeros(2), [(0.5, 0.5)]  # type: ignore[list-item]

    zoom = 1 + strengths.zoom * rng.uniform(-1, 1)
    view = _translation(size * (0.5 + strengths.shift * rng.uniform(-1, 1, 2)))
    view = view @ np.diag([-zoom if rng.random() < strengths.flip else zoom, zoom, 1])
    if strengths.rotation != "none":
        view = view @ rotation_about((0, 0), PAPER_ANGLES[rng.integers(3)])

    tiles, boxes = [], []
    for sample, share in zip(samples, reach, strict=True):
        fitted = fitted_size(sample.size, size)
        matrix = view @ _translation(joint - np.multiply(share, fitted))
        tiles.append((sample, matrix))
        own = rescale(clip(sample.boxes, sample.size), sample.size, fitted)
        boxes.append(move_boxes(own, matrix, strengths.rotation == "ellipse"))

    whole = np.concatenate(boxes)
    visible = clip(whole, (size, size))
    short, long = np.sort(sides(visible), 1).T
    # The limits on size are for slivers that the crop made; a tiny plume that is whole stays labelled.
    kept = (short > 2) & (long < 100 * short) & (area(visible) > 0.1 * area(whole))
    kept |= (visible == whole).all(1) & (short > 0)
    labels = np.concatenate([sample.labels for sample in samples])
    return Plan(tiles, 1 + rng.uniform(-1, 1, 3) * strengths.hsv, visible[kept], labels[kept])


def render(plan: Plan, images: Sequence[Array], out: Array) -> None:
    """Warp each tile once, straight into its part of `out`, then change the colours."""
    out[:] = GREY
    for (_, matrix), pixels in zip(plan.tiles, images, strict=True):
        outline = move_boxes(np.array([[0, 0, pixels.shape[1], pixels.shape[0]]], float), matrix)
        x1, y1, x2, y2 = clip(outline, (out.shape[1], out.shape[0]))[0].round().astype(int).tolist()
        if x2 > x1 and y2 > y1:
            # OpenCV puts a pixel's centre at whole numbers, where boxes put its corner.
            local = _translation((-x1 - 0.5, -y1 - 0.5)) @ matrix @ _translation((0.5, 0.5))
            border = cv2.BORDER_TRANSPARENT if matrix[0, 1] else cv2.BORDER_REPLICATE
            cv2.warpAffine(pixels, local[:2], (x2 - x1, y2 - y1), out[y1:y2, x1:x2], cv2.INTER_LINEAR, border)
    if (plan.gains != 1).any():
        table = np.arange(256)[:, None] * plan.gains
        table[:, 0] %= 180
        hsv = cv2.cvtColor(out, cv2.COLOR_RGB2HSV)
        cv2.cvtColor(cv2.LUT(hsv, table.clip(0, 255).astype(np.uint8)[None]), cv2.COLOR_HSV2RGB, out)
