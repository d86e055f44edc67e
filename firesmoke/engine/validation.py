"""Validating a run's averaged weights, keeping the best, and reporting on them."""

import copy
import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace

from firesmoke.data.frames import read_frame
from firesmoke.data.loader import Batch
from firesmoke.engine.clock import Position
from firesmoke.engine.ranks import Ranks
from firesmoke.engine.run import Run
from firesmoke.engine.scoring import Pass, Scoring, detect
from firesmoke.engine.training_data import TrainingData
from firesmoke.errors import InputError
from firesmoke.files import write_json
from firesmoke.inference.detector import Detector
from firesmoke.inference.single import SingleDetector
from firesmoke.inference.torch_runtime import TorchRuntime
from firesmoke.models.card import Card
from firesmoke.models.network import Network
from firesmoke.models.weights import load_network, require_finite, save_tensors
from firesmoke.reports.drawing import draw_named
from firesmoke.reports.pages import Gallery

log = logging.getLogger(__name__)

_HISTORY_COLUMNS = ("AP", "AP50", "AP75", "precision", "recall", "false_alarm_rate", "threshold")


@dataclass
class Validator:
    run: Run
    data: TrainingData
    card: Card
    ranks: Ranks
    precision: str
    best: tuple[Scoring, Detector] | None = None

    def validate(self, average: Network, position: Position) -> dict[str, float | None]:
        """Score the weights, save them as `last` and perhaps `best`, and return their columns of the history."""
        self.ranks.share(average)
        require_finite(average.state_dict())
        scoring, detector = self._score(copy.deepcopy(average))
        metrics, paths = scoring.metrics(*scoring.chosen_threshold(), detector), [self.run.last]
        if (standing := [metrics["AP"] or 0, metrics["AP50"] or 0]) >= position.best:
            position.best, self.best, paths = standing, (scoring, detector), [self.run.best, *paths]
        for path in paths if self.ranks.is_first else ():
            save_tensors(path, average.state_dict(), replace(self.card, threshold=scoring.outcomes.best_threshold()))
        return {name: metrics[name] for name in _HISTORY_COLUMNS}

    def _score(self, network: Network) -> tuple[Scoring, Detector]:
        """Each rank detects in its own part of validation, and all score the whole."""
        val, ranks = self.data.val, self.ranks
        detector = SingleDetector(TorchRuntime(network, ranks.device, self.precision), self.card)
        own = detect(detector, val[ranks.rank :: ranks.count], self.data.store)
        if own.unreadable:
            raise InputError(f"{own.unreadable[0]}, though it could be read when the run began")
        parts = ranks.gather(own.results)
        results = [parts[index % ranks.count][index // ranks.count] for index in range(len(val))]
        return Scoring(Pass(val, results, self.data.unreadable, own.seconds), self.data.classes, "val"), detector

    def report(self, sources: Sequence[object], position: Position, first_batch: Batch) -> None:
        # After a resume, the best weights may stem from before it.
        scoring, detector = self.best or self._score(load_network(self.run.best)[0])
        if not self.ranks.is_first:
            return
        metrics = scoring.metrics(*scoring.chosen_threshold(), detector) | {"leaking_images": self.data.leaking}
        if metrics["AP50"] is not None and metrics["AP50"] < 0.01:
            log.warning("This model has learnt next to nothing: train longer, and check the data with `audit`.")
        self.run.metrics, self.run.unreadable = metrics, self.data.unreadable
        write_json(self.run.folder / "metrics.json", metrics)
        title, gallery = f"{self.run.best} on {', '.join(map(str, sources))}", self._gallery(first_batch)
        scoring.write_report(self.run.report, title, metrics, history=position.history, extra=[gallery])

    def _gallery(self, batch: Batch) -> Gallery:
        pictures = []
        for index, pixels in enumerate(batch.images[:8]):
            own = batch.image_of_box == index
            names = [self.data.classes[label] for label in batch.labels[own]]
            pictures.append((draw_named(pixels, read_frame(pixels), batch.boxes[own], names), ""))
        return Gallery("An augmented batch", "The first images that the network saw, with their labels.", pictures)
