"""A table on one dataset and budget: the runs that its rows need, and their scores."""

import hashlib
import json
import logging
import os
import re
import statistics
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, get_args

from experiments.tables.table import Budget, Metric, Row, Table
from firesmoke import Detector, engine
from firesmoke.config import ClassOptions, Count, DeviceOptions, EvaluateConfig, Location, TrainConfig, option
from firesmoke.data.dataset import Dataset
from firesmoke.data.formats.coco_results import write_results
from firesmoke.data.frames import Frame, read_frame
from firesmoke.data.reading import read_datasets, require_sound
from firesmoke.engine.scoring import detect
from firesmoke.engine.start import Start
from firesmoke.errors import InputError, RunStoppedError, bullets

log = logging.getLogger("firesmoke.tables")

Figures = dict[str, int | float | None]  # a count stays an int when it is read back
_TIMED_FRAMES, _TIMED_THRESHOLD = 40, 0.25


@dataclass(kw_only=True)
class Options(DeviceOptions, ClassOptions):
    """Train and score every row of a table. Run it again to carry on."""

    table: Location = option("", "the table's YAML file", positional=True)
    data: Location | None = option(None, "a dataset (default: the table's, in FIRESMOKE_DATA)")
    budget: str | None = option(None, "one of the table's budgets (default: the first)")
    epochs: Count | None = option(None, "replaces the budget's, for every row")
    weights: Location | None = option(None, "weights for every trained row to start from")
    rows: Sequence[str] = option((), "run only these rows")
    score: bool = option(True, "--no-score only trains, so that several processes can share a machine")
    work: Location = option("runs/tables/work", "the folder for the training runs")
    out: Location | None = option(None, "the folder for the results (default: runs/tables/TABLE)")


def _digest(content: object) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True, default=str).encode()).hexdigest()[:10]


def _identity(dataset: Dataset) -> str:
    """Changes with the labels and the splits, but not with the dataset's place."""
    return _digest(
        [dataset.classes]
        + [
            (split, os.path.basename(sample.path), sample.boxes.round(2).tolist(), sample.labels.tolist())
            for split, samples in dataset.splits.items()
            for sample in samples
        ]
    )


def _milliseconds(detector: Detector, frames: list[Frame]) -> float:
    """The median, from a decoded frame to its boxes. The first round warms up every input shape."""
    times = []
    for frame in frames * 2:
        started = time.perf_counter()
        detector(frame, _TIMED_THRESHOLD)
        times.append(1000 * (time.perf_counter() - started))
    return statistics.median(times[len(frames) :])


class Study:
    def __init__(self, table: Table, options: Options) -> None:
        self.table, self.options = table, options
        if (name := options.budget or next(iter(table.budgets))) not in table.budgets:
            raise InputError(f"{options.table} has no budget {name}; it has {', '.join(table.budgets)}")
        self.budget: Budget = replace(table.budgets[name], epochs=options.epochs or table.budgets[name].epochs)
        self.rows = {row.name: row for row in table.rows + self.budget.rows}
        if unknown := set(options.rows) - self.rows.keys():
            raise InputError(
                bullets(f"There is no row {', '.join(sorted(unknown))}. These are the rows:", [*self.rows])
            )

        self.data = options.data or Path(os.environ.get("FIRESMOKE_DATA", "../shared/data"), table.data)
        (self.dataset,) = read_datasets([self.data], options.classes, options.rename)
        require_sound([self.dataset])
        self._data_identity = _identity(self.dataset)
        # Without a test split nothing is chosen: the last weights are scored on validation.
        self.split = "test" if "test" in self.dataset.splits else "val"
        for row in self.rows.values():  # a mistake in the last row must not wait for the hours before it
            if row.train:
                Start.plan(self._config(row, 0), None)

    def pending(self, scores: dict[str, Figures]) -> list[tuple[Row, int]]:
        """The first seed of every row comes first, so that a part of the time gives a whole table."""
        rows = [row for row in self.rows.values() if row.name in (self.options.rows or self.rows)]
        if self.split not in self.dataset.splits and any(row.rival for row in rows):
            log.warning("The rival is left out: its results file needs a val or test split to be scored on.")
            rows = [row for row in rows if not row.rival]
        cells = [(turn, row, seed) for row in rows for turn, seed in enumerate(self.budget.seeds_of(row))]
        ordered = sorted(cells, key=lambda cell: cell[0])
        return [(row, seed) for _, row, seed in ordered if self.key(row, seed) not in scores]

    def key(self, row: Row, seed: int) -> str:
        """Names a result by all that it depends on, so that an edited table never reuses a stale run."""
        if row.fuse:
            settings: Any = [row.rule, *(self.key(*member) for member in self._members(row, seed))]
        else:
            config = self._config(row, seed)
            settings = {name: getattr(config, name) for name in config.given - {"data", "device", "seed"}}
            settings |= {"data": self._data_identity, "rival": row.rival and asdict(row.rival)}
        label = "-".join(re.findall(r"[a-z\d]+", row.name.lower()))[:60]
        return f"{label}-{_digest(settings)}/seed{seed}"

    def _members(self, row: Row, seed: int) -> list[tuple[Row, int]]:
        """A row that is named again takes the next seed."""
        uses, members = Counter[str](), []
        for name in row.fuse:
            members.append((self.rows[name], seed + uses[name]))
            uses[name] += 1
        return members

    def _config(self, row: Row, seed: int) -> TrainConfig:
        budget, options = self.budget, self.options
        settings = {name: getattr(options, name) for name in ("classes", "rename", "device", "precision")}
        settings |= {"data": self.data, "seed": seed, "epochs": budget.epochs, "image_size": budget.image_size}
        settings |= {"validations": 10 if self.split == "test" else 1}
        if row.train:
            settings |= {"weights": options.weights} | row.train | {"model": f"{row.train['model']}-{budget.scale}"}
        return TrainConfig.from_yaml(Path(options.table).parent / budget.recipe, **settings)

    def train(self, row: Row, seed: int) -> list[Path]:
        """The weights of the row's members, trained as far as they are not yet."""
        if row.fuse:
            return [path for member in self._members(row, seed) for path in self.train(*member)]
        run, config = engine.Run(Path(self.options.work, self.key(row, seed))), self._config(row, seed)
        if row.rival:
            from experiments.tables.rival import train_rival

            return [train_rival(row.rival, config, run.folder)]
        if not run.report.exists():
            log.info("\n%s, seed %d", row.name, seed)
            resumed = TrainConfig(resume=run.folder, device=config.device)
            engine.train(resumed if run.config.exists() else replace(config, out=run.folder))
        return [run.best if self.split == "test" else run.last]

    def score(self, row: Row, seed: int) -> Figures:
        options, weights = self.options, self.train(row, seed)
        shared = {"data": self.data, "split": self.split, "classes": options.classes, "rename": options.rename}
        if row.rival:
            from experiments.tables.rival import load_rival

            detector: Detector = load_rival(row.rival, self._config(row, seed), self.dataset.classes, weights[0])
            done, results = detect(detector, self.dataset.splits[self.split]), weights[0].with_name("detections.json")
            write_results(results, done.samples, done.results, self.dataset.category_ids[self.split])
            metrics = engine.evaluate(EvaluateConfig(detections=results, **shared))
            metrics["unreadable"] += done.unreadable
        else:
            how = {"device": options.device, "precision": options.precision} | {"threshold": _TIMED_THRESHOLD}
            how |= {"fusion_rule": row.rule} if row.fuse else {}
            detector = Detector.load(weights, **how)
            metrics = engine.evaluate(EvaluateConfig(weights=weights, events=False, **how, **shared))
        if metrics["unreadable"]:
            raise RunStoppedError(bullets("Rows must be scored on the same images. Mend these:", metrics["unreadable"]))

        samples = self.dataset.splits.get(self.split) or self.dataset.splits["train"]
        timed = samples[:: max(len(samples) // _TIMED_FRAMES, 1)][:_TIMED_FRAMES]
        latency = _milliseconds(detector, [read_frame(sample.path, detector.read_size) for sample in timed])
        costs = {"parameters": detector.parameters, "GFLOPs": detector.gflops, "ms": latency}
        return {name: metrics[name] for name in get_args(Metric)} | costs

    def caption(self) -> str:
        budget, chosen = self.budget, "best weights on val" if self.split == "test" else "last weights"
        start = f"from {Path(self.options.weights).name}" if self.options.weights else "from scratch"
        return (
            f"{Path(self.data).absolute().name}, split {self.split}, {chosen}. Scale {budget.scale}, "
            f"{budget.image_size} px, {budget.epochs} epochs of {budget.recipe.name}, {start}."
        )
