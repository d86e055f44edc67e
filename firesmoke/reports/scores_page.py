"""`report.html`: how a detector scored, and where it failed."""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from firesmoke.boxes import Array, rescale
from firesmoke.data.dataset import Sample
from firesmoke.data.frames import UnreadableImageError, read_frame
from firesmoke.metrics.coco import RECALLS, Scores
from firesmoke.metrics.operating import Outcomes
from firesmoke.reports import plots
from firesmoke.reports.drawing import canvas_of, draw_boxes
from firesmoke.reports.pages import Gallery, write_page
from firesmoke.reports.text import events_note, events_table, metrics_notes, metrics_table

History = Sequence[Mapping[str, float | None]]
_PICTURES, _PICTURE_SIDE = 8, 480
_ERROR, _LABEL = (255, 40, 40), (90, 255, 90)


def write_report(
    path: Path,
    title: str,
    metrics: Mapping[str, Any],
    scores: Scores,
    outcomes: Outcomes,
    samples: Sequence[Sample],
    history: History = (),
    extra: Sequence[Gallery] = (),
) -> None:
    classes, threshold = list(metrics["classes"]), metrics["threshold"]
    write_page(
        path,
        "report.html",
        title=title,
        metrics=metrics,
        table=metrics_table(metrics),
        notes=metrics_notes(metrics),
        events=(events := metrics.get("events")) and {"note": events_note(events), "table": events_table(events)},
        charts=[*_score_charts(metrics, scores, outcomes), *_event_charts(events), *_history_charts(history)],
        classes=classes,
        confusion=outcomes.confusion(threshold, len(classes)).tolist(),
        galleries=[
            _misses(outcomes, samples, classes, threshold),
            _false_ones(outcomes, samples, classes, threshold),
            *extra,
        ],
    )


def _score_charts(metrics: Mapping[str, Any], scores: Scores, outcomes: Outcomes) -> list[plots.Chart]:
    if not metrics["objects"]:
        return []
    present = {name: label for label, (name, row) in enumerate(metrics["classes"].items()) if row["objects"]}
    curves = {name: (RECALLS, scores.precision[label, 0]) for name, label in present.items()}
    by_size = {name: [metrics["classes"][name][key] for key in ("AP", "APS", "APM", "APL")] for name in present}
    point = metrics["recall"], metrics["precision"] or 0
    charts = [
        plots.lines("Precision against recall, at IoU 0.5", curves, "recall", "precision", point),
        plots.bars("AP by class and size", ["all", "small", "medium", "large"], by_size, "AP"),
    ]
    if metrics["clear_images"]:
        curve, point = {"all classes": outcomes.false_alarm_curve()}, (metrics["recall"], metrics["false_alarm_rate"])
        charts.append(
            plots.lines("False detections on clear images", curve, "recall", "share of clear images flagged", point)
        )
    return charts


def _event_charts(events: Mapping[str, Any] | None) -> list[plots.Chart]:
    if not events or not events["fires"]:
        return []

    def column(key: str) -> tuple[Array, Array]:
        return tuple(np.array([[row["threshold"], row[key]] for row in events["by_threshold"]]).T)

    counts = {key.replace("_", " "): column(key) for key in ("fires_found", "false_alarms")}
    return [plots.lines("Alarms over the threshold", counts, "threshold", "count")]


def _history_charts(history: History) -> list[plots.Chart]:
    def column(key: str) -> tuple[Array, Array]:
        rows = [row for row in history if row.get(key) is not None]
        return np.array([row["epoch"] for row in rows]), np.array([row[key] for row in rows])

    if not history:
        return []
    losses = {key.removeprefix("loss_"): column(key) for key in history[0] if key.startswith("loss_")}
    return [
        plots.lines("Validation", {key: column(key) for key in ("AP", "AP50", "recall")}, "epoch", ""),
        plots.lines("Training loss", losses, "epoch", ""),
        plots.lines("Mean 1 - IoU of the positives", {"1 - IoU": column("plain_iou")}, "epoch", ""),
    ]


def _misses(outcomes: Outcomes, samples: Sequence[Sample], classes: Sequence[str], threshold: float) -> Gallery:
    truth = outcomes.truth
    rows = np.flatnonzero(~truth.ignored & (outcomes.found_at < threshold))
    rows = rows[np.lexsort((-truth.areas[rows], outcomes.found_at[rows]))]
    errors = [
        (truth.images[row], truth.boxes[row], f"missed {classes[truth.labels[row]]}")
        for row in _once(rows, truth.images)
    ]
    note = f"{len(rows):,} objects were missed. These scored lowest; among equals, the largest. Other labels are green."
    return Gallery("Worst misses", note, _pictures(errors, samples))


def _false_ones(outcomes: Outcomes, samples: Sequence[Sample], classes: Sequence[str], threshold: float) -> Gallery:
    found = outcomes.found
    rows = np.flatnonzero(outcomes.false & (found.scores >= threshold))
    rows = rows[np.argsort(-found.scores[rows], kind="stable")]
    errors = [
        (found.images[row], found.boxes[row], f"{classes[found.labels[row]]} {found.scores[row]:.2f}")
        for row in _once(rows, found.images)
    ]
    note = f"{len(rows):,} detections match no label. These scored highest. Labels are green."
    return Gallery("Worst false detections", note, _pictures(errors, samples))


def _once(rows: Array, images: Array) -> Array:
    """The first few rows, one from each image."""
    return rows[np.sort(np.unique(images[rows], return_index=True)[1])[:_PICTURES]]


def _pictures(errors: Sequence[tuple[int, Array, str]], samples: Sequence[Sample]) -> list[tuple[Array, str]]:
    pictures = []
    for image, box, caption in errors:
        sample = samples[image]
        with suppress(UnreadableImageError):  # a results file can be scored without the images
            pixels = canvas_of(read_frame(sample.path, _PICTURE_SIDE), _PICTURE_SIDE)
            boxes = rescale(np.vstack([box, sample.boxes]), sample.size, (pixels.shape[1], pixels.shape[0]))
            draw_boxes(pixels, boxes, [caption] + [""] * len(sample.boxes), [_ERROR] + [_LABEL] * len(sample.boxes))
            pictures.append((pixels, os.path.basename(sample.path)))
    return pictures
