"""A detector of one network: letterbox, run, suppress, on the whole frame and on its tiles."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from firesmoke.boxes import Array, area
from firesmoke.data.frames import Frame, read_frame
from firesmoke.data.letterbox import Letterbox
from firesmoke.data.view import View
from firesmoke.detections import Detections
from firesmoke.errors import RunStoppedError
from firesmoke.inference.detector import Detector
from firesmoke.inference.nms import suppress
from firesmoke.inference.tiling import EXTENDING_SHARE, merge_tiles, tile_windows
from firesmoke.memory import reuse_freed_memory
from firesmoke.models.card import Card


class Runtime(Protocol):
    batch_size: int

    def __call__(self, images: Array, floor: float = 0) -> tuple[Array, Array]:
        """(B, H, W, 3) bytes to boxes (B, N, 4) and scores (B, N, classes). Threads may call it at once.

        It may leave out boxes that score below `floor`.
        """


class SingleDetector(Detector):
    def __init__(
        self,
        runtime: Runtime,
        card: Card,
        path: Path | None = None,
        image_size: int | None = None,
        tile: int | None = None,
    ) -> None:
        """`image_size` and `tile` replace the card's; a `tile` of 0 turns tiling off."""
        reuse_freed_memory()
        self.runtime, self.card, self.path, self.batch_size = runtime, card, path, runtime.batch_size
        self.classes, self.chosen_threshold, self.held_out = card.classes, card.threshold, card.held_out
        self.image_size, self.parameters = image_size or card.image_size, card.parameters
        self.gflops = card.gflops * (self.image_size / card.image_size) ** 2
        self.view = View(self.image_size, card.tile if tile is None else tile or None, card.motion)
        self.read_size, self.uses_motion = self.view.read_size, card.motion

    def candidates(self, frames: Sequence[Frame], floor: float) -> list[Detections]:
        return self.in_prepared([self.view.prepare(frame) for frame in frames], floor)

    def in_prepared(self, frames: Sequence[Frame], floor: float) -> list[Detections]:
        """`candidates`, for frames that have been through `view.prepare`."""
        if self.view.tile:
            return [self._tiled(frame, self.view.tile, floor) for frame in frames]
        return self._whole(frames, self.image_size, floor)

    def _tiled(self, frame: Frame, tile: int, floor: float) -> Detections:
        if max(frame.size) <= self.image_size:  # the whole-frame pass already sees every pixel
            return self._whole([frame], self.image_size, floor)[0]

        def search(windows: list[Array]) -> list[Detections]:
            crops = [read_frame(frame.pixels[y1:y2, x1:x2]) for x1, y1, x2, y2 in windows]
            results = self._whole(crops, max(crops[0].size), floor * EXTENDING_SHARE)
            return [
                replace(found, boxes=found.boxes + window[[0, 1, 0, 1]].astype(np.float32))
                for found, window in zip(results, windows, strict=True)
            ]

        windows = tile_windows(frame.size, tile)
        parts = [*self._whole([frame], self.image_size, floor * EXTENDING_SHARE), *self.in_chunks(search, windows)]
        return merge_tiles(parts, np.vstack([(0, 0, *frame.size), windows])).above(floor)

    def _whole(self, frames: Sequence[Frame], long_side: int, floor: float) -> list[Detections]:
        plans = [Letterbox.plan(frame.size, long_side) for frame in frames]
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
        sizes = {"image_size": self.image_size, "tile": self.view.tile or 0}
        return {"weights": self.path, **sizes, "threshold": self.chosen_threshold}
