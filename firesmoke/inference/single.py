"""A detector of one network: letterbox, run, suppress."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from firesmoke.boxes import Array, area
from firesmoke.data.frames import Frame
from firesmoke.data.letterbox import Letterbox
from firesmoke.detections import Detections
from firesmoke.errors import RunStoppedError
from firesmoke.inference.detector import Detector
from firesmoke.inference.nms import suppress
from firesmoke.memory import reuse_freed_memory
from firesmoke.models.card import Card


class Runtime(Protocol):
    batch_size: int

    def __call__(self, images: Array, floor: float = 0) -> tuple[Array, Array]:
        """(B, H, W, 3) bytes to boxes (B, N, 4) and scores (B, N, classes). Threads may call it at once.

        It may leave out boxes that score below `floor`.
        """


class SingleDetector(Detector):
    def __init__(self, runtime: Runtime, card: Card, path: Path | None = None, image_size: int | None = None) -> None:
        reuse_freed_memory()
        self.runtime, self.card, self.path, self.batch_size = runtime, card, path, runtime.batch_size
        self.classes, self.chosen_threshold, self.held_out = card.classes, card.threshold, card.held_out
        self.image_size, self.parameters = image_size or card.image_size, card.parameters
        self.gflops = card.gflops * (self.image_size / card.image_size) ** 2

    def candidates(self, frames: Sequence[Frame], floor: float) -> list[Detections]:
        plans = [Letterbox.plan(frame.size, self.image_size) for frame in frames]
        # Only equal canvases share a batch, so that no result depends on its neighbours.
        by_canvas, results = defaultdict(list), {}
        for index, plan in enumerate(plans):
            by_canvas[plan.canvas].append(index)
        for indices in by_canvas.values():
            outputs = self.runtime(np.stack([plans[index].apply(frames[index].pixels) for index in indices]), floor)
            for index, boxes, scores in zip(indices, *outputs, strict=True):
                results[index] = self._select(boxes, scores, plans[index], floor)
        return [results[index] for index in range(len(frames))]

    def _select(self, boxes: Array, scores: Array, plan: Letterbox, floor: float) -> Detections:
        if np.isnan(scores.max(initial=0)):  # would otherwise pass for a clear image
            raise RunStoppedError(
                f"{self.path or 'the network'} gives scores that are not numbers; try --precision fp32"
            )
        rows, labels = suppress(boxes, scores, floor, self.card.nms_iou)
        found = Detections(plan.to_original(boxes[rows]).astype(np.float32), scores[rows, labels], labels, self.classes)
        return found[area(found.boxes) > 0]

    def recipe(self) -> dict[str, Any]:
        return {"weights": self.path, "image_size": self.image_size, "threshold": self.chosen_threshold}
