"""Motion against the best single-frame model on `tower`'s unseen cameras, and our alarms against Pyronear's rule.

Two folds by camera: the given split, and its reverse. Finished runs are kept in --work. See docs/towers.md.
"""

import argparse
import os
import shutil
import statistics
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from firesmoke import Detector
from firesmoke.alerts.tracks import Observation, Rule
from firesmoke.boxes import intersection, iou
from firesmoke.data.formats.recognise import read_dataset
from firesmoke.engine import TrainConfig, train
from firesmoke.engine.replay import observe, raise_alarms, read_recordings
from firesmoke.engine.scoring import Pass, Scoring, detect
from firesmoke.metrics.events import LOOSE_IOU, Alarm, Course, score_alarms

RECIPES = {"motion": "tower.yaml", "single frame": "tower-single-frame.yaml"}
FOLDS = {"given": ("train", "val"), "reversed": ("val", "train")}
THRESHOLDS = (0.02, 0.05, 0.1, 0.15, 0.2, 0.25, 0.3, 0.35, 0.4, 0.5, 0.6, 0.7)
LATEST_START = 25  # frames; fires start about 40 frames in
Replay = list[tuple[Course, list[Observation]]]


def pyronear_alarms(observations: Sequence[Observation], threshold: float) -> list[Alarm]:
    """Over the last 6 frames, at least 3 overlapping boxes above 0.05 whose scores sum to more than 6 thresholds.

    A group that touches one that fired within the last 6 frames is the same alarm, as it is under our rule.
    """
    alarms, firing = [], []
    for index, seen in enumerate(observations):
        recent = [own.found[own.found.scores > 0.05] for own in observations[max(index - 5, 0) : index + 1]]
        boxes, scores = (np.concatenate([getattr(found, name) for found in recent]) for name in ("boxes", "scores"))
        firing, free = [(at, box) for at, box in firing if index - at <= 6], np.ones(len(boxes), bool)
        for leader in np.argsort(-scores):
            if free[leader]:
                free &= ~(group := intersection(boxes[leader], boxes) > 0)
                if group.sum() >= 3 and scores[group].sum() > 6 * threshold:
                    if not any(intersection(boxes[leader], box) > 0 for _, box in firing):
                        alarms.append((seen.seconds, boxes[leader]))
                    firing.append((index, boxes[leader]))
    return alarms


RULES: dict[str, Callable[[Sequence[Observation], float], list[Alarm]]] = {
    "our rule": lambda seen, threshold: raise_alarms(seen, Rule(threshold)),
    "Pyronear's rule": pyronear_alarms,
}


def trained(recipe: str, fold: str, options: argparse.Namespace) -> Detector:
    """The last weights, so that the unseen cameras choose nothing."""
    data, out = options.work / fold / "data", options.work / fold / recipe
    if not data.exists():
        data.mkdir(parents=True)
        for name, split in zip(("train", "val"), FOLDS[fold], strict=True):
            (data / name).symlink_to(options.data / "tower" / split)
    if not (out / "report.html").exists():
        shutil.rmtree(out, ignore_errors=True)
        minutes = options.minutes[list(FOLDS).index(fold)]
        config = Path(__file__).with_name(RECIPES[recipe])
        train(TrainConfig.from_yaml(config, data=[data], minutes=minutes, validations=1, out=out))
    return Detector.load(out / "last.safetensors")


def frame_scores(done: Pass, classes: tuple[str, ...]) -> str:
    """The threshold is the lowest that flags at most 5% of these clear frames: a point on the curve, not a setting."""
    clear, smoke = [], []
    for sample, found in zip(done.samples, done.results, strict=True):
        on_plume = (iou(found.boxes[:, None], sample.boxes) >= LOOSE_IOU).any(1)
        (clear if sample.is_clear else smoke).append(found.scores[on_plume | sample.is_clear].max(initial=0))
    threshold = sorted(clear, reverse=True)[len(clear) // 20]
    hits, flagged = (int(np.greater(scores, threshold).sum()) for scores in (smoke, clear))
    figures = Scoring(done, classes, "unseen").scores.figures()
    return (
        f"AP {figures['AP']:.3f}, AP50 {figures['AP50']:.3f}; above {threshold:.3f}, "
        f"{hits} of {len(smoke)} smoke frames found ({hits / len(smoke):.0%}) "
        f"and {flagged} of {len(clear)} clear ones flagged"
    )


def alarm_row(replays: Sequence[Replay], rule: Callable[..., list[Alarm]], threshold: float) -> str:
    runs: list[dict[str, Any]] = [
        score_alarms([course for course, _ in replay], [rule(seen, threshold) for _, seen in replay])
        for replay in replays
    ]
    minutes = [minute for run in runs for minute in run["minutes"] if minute is not None]
    keys = "fires_found", "fires", "false_alarms", "clear_days", "off_plume_alarms", "repeated_alarms"
    found, fires, false, days, off, repeats = (statistics.mean(run[key] for run in runs) for key in keys)
    return (
        f"{threshold:5.2f}  found {found:4.1f} of {fires:g}  minutes {statistics.median(minutes or [np.nan]):4.1f}  "
        f"false {false:5.1f} in {days:.2f} days  off the plume {off:5.1f}  repeats {repeats:4.1f}"
    )


def main() -> None:
    def absolute(text: str) -> Path:
        return Path(text).absolute()

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=absolute, default=os.environ.get("FIRESMOKE_DATA", "../shared/data"))
    parser.add_argument("--work", type=absolute, default="runs/tower-folds")
    parser.add_argument("--minutes", type=float, nargs=2, default=(6, 3), help="of training, for each fold")
    parser.add_argument("--starts", type=int, default=3, help="replays from random start frames, to average over")
    options = parser.parse_args()

    dataset = read_dataset(options.data / "tower")
    detectors = {(recipe, fold): trained(recipe, fold, options) for recipe in RECIPES for fold in FOLDS}
    for recipe in RECIPES:
        replays: list[Replay] = [[] for _ in range(options.starts)]
        for fold, (_, unseen) in FOLDS.items():
            detector, rng = detectors[recipe, fold], np.random.default_rng(0)
            print(f"{recipe}, {fold} fold: {frame_scores(detect(detector, dataset.splits[unseen]), dataset.classes)}")
            for recording in read_recordings(options.data / "tower/events.csv", dataset, unseen):
                if not recording.folder.endswith("-mono"):  # it shows its colour twin's fire again
                    clear = sum(seconds < (recording.course.ignition or np.inf) for seconds, _ in recording.timeline)
                    for replay in replays:
                        part = recording.since(rng.integers(max(min(LATEST_START, clear), 1)))
                        replay.append((part.course, observe(detector, part, dataset.classes)))
        for name, rule in RULES.items():
            print(f"\n{recipe}, {name}: both folds, the mean of {options.starts} replays")
            print("\n".join(alarm_row(replays, rule, threshold) for threshold in THRESHOLDS), flush=True)


if __name__ == "__main__":
    main()
