"""Results as tables, for a terminal and for a page."""

from collections.abc import Mapping, Sequence
from typing import Any

Table = list[list[str]]
_COLUMNS = ("AP", "AP50", "AP75", "APS", "APM", "APL", "AR100", "precision", "recall")
_THRESHOLD_SOURCES = {
    "stored": "stored with the weights",
    "chosen": "the best F1 on validation",
    "given": "as given",
    "default": "a default: none could be chosen on validation",
}


def figure(value: float | None) -> str:
    return "n/a" if value is None else f"{value:.3f}"


def aligned(table: Table) -> str:
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    cells = ([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])] for row in table)
    return "\n".join("  ".join(row) for row in cells)


def metrics_table(metrics: Mapping[str, Any]) -> Table:
    rows = [("all", metrics), *metrics["classes"].items()]
    body = [[name, f"{row['objects']:,}", *(figure(row[column]) for column in _COLUMNS)] for name, row in rows]
    return [["class", "objects", *_COLUMNS], *body]


def metrics_notes(metrics: Mapping[str, Any]) -> list[str]:
    sizes = ", ".join(f"{size} {figure(metrics[f'AP50_{size}'])}" for size in ("small", "medium", "large"))
    rate, clear = metrics["false_alarm_rate"], metrics["clear_images"]
    notes = [
        f"Precision and recall are at IoU 0.5 and threshold {metrics['threshold']:.3f} "
        f"({_THRESHOLD_SOURCES[metrics['threshold_source']]}).",
        "False alarms: n/a, as there are no clear images."
        if rate is None
        else f"False alarms: {metrics['clear_images_flagged']:,} of {clear:,} clear images ({rate:.1%}).",
        f"The papers' size APs (IoU 0.5, sizes at 640x640): {sizes}.",
    ]
    if metrics["parameters"]:
        notes.append(
            f"{metrics['parameters']:,} parameters, {metrics['GFLOPs']:.2f} GFLOPs at {metrics['image_size']} px, "
            f"{metrics['ms_per_image']:.1f} ms an image over this split."
        )
    if leaking := metrics.get("leaking_images"):
        notes.append(f"{leaking:,} of these images resemble a training image, which inflates the scores.")
    return notes


def metrics_text(metrics: Mapping[str, Any]) -> str:
    heading = f"{metrics['images']:,} images of the split {metrics['split']}"
    events = [events_note(scores), aligned(events_table(scores))] if (scores := metrics.get("events")) else []
    return "\n".join([heading, aligned(metrics_table(metrics)), *metrics_notes(metrics), *events])


def audit_table(findings: Mapping[str, Any]) -> Table:
    header = ["split", "images", "clear", "unlabelled", *findings["classes"], "small", "medium", "large"]
    body = [
        [
            name,
            *(f"{n:,}" for n in (s["images"], s["clear"], s["unlabelled"], *s["boxes"].values(), *s["sizes"].values())),
        ]
        for name, s in findings["splits"].items()
    ]
    return [header, *body]


def audit_notes(findings: Mapping[str, Any]) -> list[str]:
    notes = [f"{repair}." for repair in findings["repairs"]]
    if tiny := sum(split["tiny"] for split in findings["splits"].values()):
        notes.append(tiny_note(tiny, findings["image_size"]))
    for pair, leaks in findings["leaks"].items():
        later, earlier = pair.split(" in ")
        notes.append(leak_note(leaks, findings["splits"][later]["images"], later, earlier))
    return notes


def tiny_note(count: int, image_size: int) -> str:
    return f"{count:,} boxes have a side under 4 px at {image_size} px, too small to learn; try --image-size or --tile."


def leak_note(leaks: Sequence[Mapping[str, Any]], images: int, later: str, earlier: str) -> str:
    if not leaks:
        return f"No {later} image was found to leak from {earlier}."
    same = sum(leak["duplicate"] for leak in leaks)
    return (
        f"{len(leaks):,} of {images:,} {later} images ({len(leaks) / images:.0%}) leak from {earlier}, "
        f"which inflates AP: {same:,} duplicates and {len(leaks) - same:,} near-duplicates."
    )


def audit_text(findings: Mapping[str, Any]) -> str:
    heading = f"{findings['source']}: {findings['format']}"
    return "\n".join([heading, aligned(audit_table(findings)), *audit_notes(findings)])


def export_text(check: Mapping[str, Any]) -> str:
    keys = ("AP", "AP50", "recall") if "source" in check else ()
    rows = [
        [
            name,
            f"{check[f'{name}_ms']:.1f}",
            *("n/a" if check[name][k] is None else f"{check[name][k]:.4f}" for k in keys),
        ]
        for name in ("source", "export")
    ]
    return (
        f"{aligned([['', 'ms an image', *keys], *rows])}\n"
        f"Largest differences on {check['images']} images: {check['box_difference']:.4f} px, "
        f"and {check['score_difference']:.5f} of score."
    )


def place_text(place: Mapping[str, Any] | None) -> str:
    place, parts = place or {}, []
    if ground := place.get("ground"):
        point = f"{ground['latitude']:.5f}, {ground['longitude']:.5f}"
        parts.append(f"at {point} ±{ground['uncertainty_m']:.0f} m, assuming {ground['assumes']}")
    if "bearing" in place:
        parts.append(
            f"bearing {place['bearing']:.0f}°" + " (but the camera has moved)" * place.get("camera_has_moved", 0)
        )
    if camera := place.get("camera"):
        age = f", {camera['age_seconds']:.0f} s from this frame" if "age_seconds" in camera else ""
        parts.append(f"camera at {camera['latitude']:.5f}, {camera['longitude']:.5f}{age}")
    return "; ".join(parts)


def event_text(event: Mapping[str, Any]) -> str:
    detail = event.get("reason", "")
    if event["kind"] == "alarm":
        detail = f"{' + '.join(event['classes'])} {event['score']:.2f}  {place_text(event['place'])}"
    return f"{event['time']}  {event['kind']:9}  {event['camera']}  {detail}".rstrip()


def events_table(scores: Mapping[str, Any]) -> Table:
    def cells(row: Mapping[str, Any]) -> list[str]:
        minutes, rate = (
            "n/a" if row[key] is None else f"{row[key]:.1f}" for key in ("median_minutes", "false_alarms_per_day")
        )
        mark = "*" * (row["threshold"] == scores["threshold"])
        counts = (str(row[key]) for key in ("off_plume_alarms", "repeated_alarms"))
        return [
            f"{row['threshold']:.3f}{mark}",
            f"{row['fires_found']} of {row['fires']}",
            minutes,
            str(row["false_alarms"]),
            rate,
            *counts,
        ]

    header = ["threshold", "fires found", "median minutes", "false alarms", "a camera-day", "off the plume", "repeats"]
    return [header, *map(cells, scores["by_threshold"])]


def events_note(scores: Mapping[str, Any]) -> str:
    return (
        f"Alarms on {scores['sequences']:,} replayed sequences, with {scores['clear_days']:.2f} camera-days before any "
        "ignition, in which every alarm is false. * marks the detector's threshold."
    )
