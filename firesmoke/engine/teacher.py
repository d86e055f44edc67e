"""A detector that labels each augmented batch, for distillation."""

from dataclasses import replace

import numpy as np
import torch

from firesmoke.config import DetectorOptions, TrainConfig
from firesmoke.data.frames import read_frame
from firesmoke.data.loader import Batch
from firesmoke.errors import InputError
from firesmoke.inference.loading import load_detector
from firesmoke.losses.targets import Targets

_FLOOR, _MOST_BOXES = 0.1, 30


class Teacher:
    def __init__(self, config: TrainConfig, classes: tuple[str, ...], image_size: int, device: torch.device) -> None:
        # Exports run only on the CPU, which `auto` allows them.
        options = DetectorOptions(weights=config.teacher, image_size=image_size, tile=0, precision=config.precision)
        self.detector = load_detector(replace(options, device="cpu" if device.type == "cpu" else "auto"))
        self.classes, self.known = classes, np.isin(classes, self.detector.classes)
        if not self.known.any():
            raise InputError(f"--teacher knows {', '.join(self.detector.classes)}, and the data has none of these")
        if self.detector.uses_motion:
            raise InputError("--teacher cannot be a motion model, as an augmented batch has no earlier frames")

    def label(self, batch: Batch) -> Targets:
        results = self.detector.batch(map(read_frame, batch.images), _FLOOR)
        found = [result.named(self.classes)[:_MOST_BOXES] for result in results]
        columns = (
            np.concatenate([own.boxes for own in found], dtype=np.float32),
            np.concatenate([own.labels for own in found]),
            np.repeat(np.arange(len(found)), [len(own) for own in found]),
            np.tile(self.known, (len(found), 1)),
            np.concatenate([own.scores for own in found], dtype=np.float32),
        )
        return Targets(*map(torch.from_numpy, columns))
