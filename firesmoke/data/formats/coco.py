"""COCO datasets: one JSON file for each split."""

import os
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from firesmoke.data.dataset import Dataset, ImageId
from firesmoke.data.formats.layout import DEFAULT_SPLIT, Tree, split_in_name
from firesmoke.data.formats.samples import Collector, number
from firesmoke.detections import class_key

MALFORMED = (KeyError, TypeError, ValueError, AttributeError)


def is_coco(content: object) -> bool:
    return isinstance(content, dict) and "images" in content and ("annotations" in content or "categories" in content)


def id_key(value: object) -> str:
    """`7`, `7.0` and `"7"` are one id."""
    if not isinstance(value, int | float | str):
        raise ValueError(f"{value!r:.40} is not an id")
    return str(int(value)) if isinstance(value, float) and value.is_integer() else str(value)


def corners(bbox: Any) -> tuple[float, float, float, float]:
    if not isinstance(bbox, list) or len(bbox) != 4:
        raise ValueError(f"bbox {bbox!r:.60} is not [x, y, width, height]")
    x, y, width, height = map(number, bbox)
    if width < 0 or height < 0:
        raise ValueError(f"bbox {bbox} has a negative width or height")
    return x, y, x + width, y + height


def cause(error: Exception) -> str:
    if isinstance(error, KeyError):
        return f"{error} is missing"
    return str(error) if isinstance(error, ValueError) else "the entry has the wrong form"


def read_coco(tree: Tree, source: str, files: dict[str, dict[str, Any]]) -> Dataset:
    """`files` holds each COCO file's content, by path."""
    collector, classes = Collector(tree), list[str]()
    category_ids = {}
    named = {path: split_in_name(path) or tree.split_of(path) for path in files}
    for path, content in files.items():
        if named[path] is None and any(named.values()):
            continue  # the whole set, kept beside the splits that were cut from it
        if not all(isinstance(content.get(key, []), list) for key in ("images", "annotations", "categories")):
            collector.fault(f"{path}: `images`, `annotations` and `categories` must be lists")
            continue
        split = named[path] or DEFAULT_SPLIT
        if "annotations" not in content:  # a test set published without its answers
            collector.findings.unlabelled[split] += len(content["images"])
            continue
        categories = _categories(content, path, collector)
        classes += [name for name in dict.fromkeys(categories.values()) if name not in classes]
        labels = {id_key(key): classes.index(name) for key, name in categories.items()}
        category_ids[split] = categories
        _read_images(content, path, split, _annotations(content, path, labels, collector), collector)

    _count_unlisted(collector)
    return collector.dataset(source, "COCO", classes, category_ids)


def _categories(content: dict[str, Any], path: str, collector: Collector) -> dict[ImageId, str]:
    names: dict[ImageId, str] = {}
    entries = content.get("categories", [])
    used = {str(entry.get("category_id")) for entry in content["annotations"] if isinstance(entry, dict)}
    for index, entry in enumerate(entries):
        try:
            key, name = id_key(entry["id"]), class_key(id_key(entry["name"]))
            if not name or key in map(id_key, names):
                raise ValueError("the name is empty or the id is used twice")
            # Roboflow adds a parent that no box belongs to.
            if key in used or not any(o is not entry and o.get("supercategory") == entry["name"] for o in entries):
                names[entry["id"]] = name
        except MALFORMED as error:
            collector.fault(f"{path}: categories[{index}]: {cause(error)}")
    return names


def _annotations(
    content: dict[str, Any], path: str, labels: dict[str, int], collector: Collector
) -> dict[str, list[Sequence[float] | None]]:
    """By image id, rows of label, corners, area and crowd flag, with None for a rejected one."""
    rows: dict[str, list[Sequence[float] | None]] = defaultdict(list)
    for index, entry in enumerate(content["annotations"]):
        own: list[Sequence[float] | None] = []
        try:
            own = rows[id_key(entry["image_id"])]
            if (category := id_key(entry["category_id"])) not in labels:
                raise ValueError(f"category_id {category} is not among the categories")
            box, crowd = corners(entry["bbox"]), number(entry.get("iscrowd") or 0)
            # Tools that draw only boxes often write an area of 0.
            area = number(entry.get("area") or 0) or number(entry["bbox"][2]) * number(entry["bbox"][3])
            own.append((labels[category], *box, area, crowd))
        except MALFORMED as error:
            own.append(None)
            collector.fault(f"{path}: annotations[{index}]: {cause(error)}")
    return rows


def _read_images(content: dict[str, Any], path: str, split: str, rows: dict[str, Any], collector: Collector) -> None:
    seen, first = set(), len(collector.splits.get(split, ()))
    for index, entry in enumerate(content["images"]):
        where = f"{path}: images[{index}]"
        try:
            if (key := id_key(entry["id"])) in seen:
                raise ValueError(f"the id {key} is used twice")
            seen.add(key)
            name = id_key(entry.get("file_name") or f"image {key}")
            declared = round(number(entry.get("width") or 0)), round(number(entry.get("height") or 0))
        except MALFORMED as error:
            collector.fault(f"{where}: {cause(error)}")
            continue
        found = collector.tree.find_images(name, path, split) or [os.path.join(os.path.dirname(path), name)]
        if len(found) > 1:
            collector.fault(f"{where}: {name} could be any of {', '.join(found[:5])}")
        elif (rival := collector.claims.setdefault((split, found[0]), (path, name))) != (path, name):
            collector.fault(f"{where}: {found[0]} is already labelled, as {rival[1]} in {rival[0]}")
        elif None not in rows.get(key, ()) and (frame := collector.frame_of_labels(found[0], split, declared, where)):
            table = np.array(rows.get(key, []), float).reshape(-1, 7)
            extra = {"image_id": entry["id"], "areas": table[:, 5], "crowd": table[:, 6] != 0}
            collector.add(split, found[0], frame[0], table[:, :5], frame[1], exact=True, **extra)
    for key in sorted(rows.keys() - seen):
        collector.fault(f"{path}: there are annotations for image_id {key}, which `images` lacks")
    # COCO's tools visit images by id, which decides between tied scores.
    if samples := collector.splits.get(split):
        samples[first:] = sorted(samples[first:], key=lambda s: (isinstance(s.image_id, str), s.image_id))


def _count_unlisted(collector: Collector) -> None:
    listed = {sample.path for samples in collector.splits.values() for sample in samples}
    folders = {os.path.dirname(s.path): split for split, samples in collector.splits.items() for s in samples}
    for image in collector.tree.images:
        if image not in listed and (split := folders.get(os.path.dirname(image))):
            collector.findings.unlabelled[split] += 1
