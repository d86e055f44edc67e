"""YOLO datasets: a text file of boxes for each image."""

import os
import re
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from firesmoke.data.dataset import Dataset
from firesmoke.data.formats.layout import DEFAULT_SPLIT, Tree, group_by_stem, pairing_key, spelling, split_named, stem
from firesmoke.data.formats.samples import Collector
from firesmoke.data.formats.yolo_rows import parse_rows
from firesmoke.data.formats.yolo_splits import declared_splits, listed_images
from firesmoke.detections import class_key
from firesmoke.errors import InputError
from firesmoke.files import read_text, read_yaml

_NAME_FILES = ("classes.txt", "_classes.txt", "labels.txt", "names.txt", "predefined_classes.txt")
_NOTES = re.compile(r"(readme|licen[cs]e|notes?|credits?|requirements)\b", re.IGNORECASE)


def label_files(tree: Tree) -> list[str]:
    """The text files that are not names, notes or lists of images."""
    stems = {spelling(stem(image)) for image in tree.images}

    def is_label(path: str) -> bool:
        name = os.path.basename(path).lower()
        return spelling(stem(path)) in stems or not (
            name in _NAME_FILES or _NOTES.match(name) or split_named(stem(path))
        )

    return list(filter(is_label, tree.ending(".txt")))


def read_yolo(tree: Tree, source: str, settings_file: str | None, given_names: Sequence[str]) -> Dataset:
    collector = Collector(tree)
    settings = read_yaml(settings_file) if settings_file else {}
    own_names = _names_in_settings(settings, settings_file) or _names_in_files(tree)
    names = own_names or list(given_names)

    images = declared_splits(settings, settings_file, collector) if settings_file else {}
    images = images or _splits_by_layout(collector)
    labels = _pair(images, collector)
    for split, paths in images.items():
        _read_split(split, paths, labels, len(names) or None, collector, has_labels=bool(labels))

    highest = max((int(s.labels.max()) for v in collector.splits.values() for s in v if not s.is_clear), default=-1)
    if highest >= 0 and not names:
        collector.fault(
            f"{source}: the labels use classes 0 to {highest}, but no data.yaml or classes.txt names them; "
            "give the names in that order with --classes, such as --classes smoke fire"
        )
        names = [str(index) for index in range(highest + 1)]
    named_by_user = highest >= 0 and not own_names
    dataset = collector.dataset(source, "YOLO", names if own_names or named_by_user else [])
    dataset.named_by_user = named_by_user
    return dataset


def _names_in_settings(settings: dict[str, Any], path: str | None) -> list[str]:
    names = settings.get("names") or []
    if isinstance(names, dict):
        if set(names) != set(map(str, range(len(names)))):
            raise InputError(f"{path}: the keys of `names` must count from 0 without gaps")
        names = [names[str(index)] for index in range(len(names))]
    if not isinstance(names, list) or not all(isinstance(name, str) and name.strip() for name in names):
        raise InputError(f"{path}: `names` must be a list such as [fire, smoke], or a map from 0, 1, ... to names")
    if names and settings.get("nc") not in (None, str(len(names))):
        raise InputError(f"{path}: `nc` is {settings['nc']}, but `names` has {len(names)} entries")
    return list(map(class_key, names))


def _names_in_files(tree: Tree) -> list[str]:
    paths = [p for p in tree.files if os.path.basename(p).lower() in _NAME_FILES or p.endswith((".names", ".labels"))]
    lists = {path: [class_key(line) for line in read_text(path).splitlines() if line.strip()] for path in paths}
    longest = max(lists.values(), key=len, default=[])
    if any(names != longest[: len(names)] for names in lists.values()):
        raise InputError(f"these files disagree about the classes: {', '.join(paths)}")
    return longest


def _splits_by_layout(collector: Collector) -> dict[str, list[str]]:
    tree, images = collector.tree, defaultdict[str, list[str]](list)
    stems = {spelling(stem(image)) for image in tree.images}
    for path in tree.ending(".txt"):
        if (split := split_named(stem(path))) and spelling(stem(path)) not in stems:
            images[split] += listed_images(path, split, collector)
    if not images:
        for path in tree.images:
            images[tree.split_of(path) or ""].append(path)
        loose = images.pop("", [])
        if not images:
            return {DEFAULT_SPLIT: loose}
        collector.findings.repairs["images lie outside the split folders and are not used"] += len(loose)
    return images


def _pair(images: dict[str, list[str]], collector: Collector) -> dict[str, str]:
    """Each image's label file: by layout, or else by a name that only one image and one label file have."""
    tree, texts = collector.tree, label_files(collector.tree)
    by_key = defaultdict(list)
    for path in texts:
        by_key[pairing_key(path)].append(path)
    image_keys = set(map(pairing_key, tree.images))
    orphans = group_by_stem(path for path in texts if pairing_key(path) not in image_keys)
    namesakes = group_by_stem(tree.images) if orphans else {}

    pairs = {}
    for image in dict.fromkeys(path for paths in images.values() for path in paths):
        name = spelling(stem(image))
        found = by_key.get(pairing_key(image)) or (orphans.get(name, []) if len(namesakes.get(name, ())) == 1 else [])
        if len(found) > 1:  # names that differ only in case
            found = [path for path in found if stem(path) == stem(image)] or found
        if len(found) > 1 and len(set(map(read_text, found))) > 1:
            collector.fault(f"{image}: these label files disagree: {', '.join(found)}")
        if found:
            pairs[image] = found[0]

    used = set(pairs.values())
    stray = [path for paths in orphans.values() for path in paths if path not in used and _starts_with_a_row(path)]
    collector.check_strays(stray, [image for paths in images.values() for image in paths if image not in pairs])
    return pairs


def _starts_with_a_row(path: str) -> bool:
    try:
        return re.match(r"\W*\d\S*[\s,;]+\S*\d", read_text(path)[:200]) is not None
    except InputError:
        return False


def _read_split(
    split: str,
    images: list[str],
    labels: dict[str, str],
    class_count: int | None,
    collector: Collector,
    has_labels: bool,
) -> None:
    parsed, has_empty_file = {}, False
    for image in filter(labels.__contains__, images):
        try:
            rows, faults = parse_rows(read_text(labels[image]), labels[image], class_count)
        except InputError as error:
            rows, faults = [], [str(error)]
        collector.findings.faults += faults
        if not faults:
            parsed[image] = np.array(rows, float).reshape(-1, 5)
            has_empty_file |= not rows
    # A split without any label file, in a dataset that has some, was published unlabelled.
    missing_means_clear = not has_empty_file and (not has_labels or any(image in labels for image in images))

    for image in images:
        if image not in labels and not missing_means_clear:
            collector.findings.unlabelled[split] += 1
        elif (image in parsed or image not in labels) and (header := collector.header(image, split)):
            collector.findings.repairs["images have no label file and count as clear"] += image not in labels
            collector.add(split, image, header[0], parsed.pop(image, np.empty((0, 5))) * (1, *header[0], *header[0]))
