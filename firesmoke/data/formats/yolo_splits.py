"""The splits that a YOLO dataset declares: in `data.yaml`, or as lists of images."""

import os
from collections import defaultdict
from pathlib import Path
from typing import Any

from firesmoke.data.formats.layout import Tree, spelling, split_named
from firesmoke.data.formats.samples import Collector
from firesmoke.data.frames import is_image
from firesmoke.errors import InputError
from firesmoke.files import read_text, read_yaml


def _entries(settings: dict[str, Any], path: str) -> list[tuple[str, str]]:
    entries = []
    for key, value in settings.items():
        if (split := split_named(key)) and value:
            for entry in value if isinstance(value, list) else [value]:
                if not isinstance(entry, str):
                    raise InputError(f"{path}: `{key}` must be a path or a list of paths")
                entries.append((split, entry))
    return entries


def _locate(entry: str, settings: dict[str, Any], path: str) -> str | None:
    """Exports carry paths from their maker's machine, so what lies beside the YAML file comes first."""
    here, entry = Path(path).parent, entry.replace("\\", "/")
    base = str(settings.get("path") or ".").replace("\\", "/")
    parts = [part for part in entry.split("/") if part not in ("", ".")]
    tails = [here.joinpath(*parts[start:]) for start in range(len(parts)) if ".." not in parts[start:]]
    stated = [here / base / entry, here / entry]
    ordered = [*tails[:1], *stated, *tails[1:]] if entry.startswith("..") else [*stated, *tails]
    return next(filter(None, (_on_disk(os.path.abspath(candidate)) for candidate in ordered)), None)


def _on_disk(path: str) -> str | None:
    """The path as the disk spells it: a file that was written on Windows may get the case wrong."""
    parent, name = os.path.split(path)
    if not name:
        return path
    try:
        names = os.listdir(folder) if (folder := _on_disk(parent)) else []
    except (OSError, ValueError):
        return path if os.path.exists(path) else None
    found = name if name in names else next((other for other in names if spelling(other) == spelling(name)), None)
    return os.path.join(folder, found) if folder and found else None


def dataset_root(path: str) -> str:
    """The folder that holds the images and labels that a YAML file points to, which may lie elsewhere."""
    settings, here = read_yaml(path), os.path.dirname(path)
    places = [place for _, entry in _entries(settings, path) if (place := _locate(entry, settings, path))]
    if all(Path(place).is_relative_to(here) for place in places):
        return here
    root = Path(os.path.commonpath([place if os.path.isdir(place) else os.path.dirname(place) for place in places]))
    while root.name.lower() == "images" or split_named(root.name):
        root = root.parent
    return str(root)


def declared_splits(settings: dict[str, Any], path: str, collector: Collector) -> dict[str, list[str]]:
    images = defaultdict[str, list[str]](list)
    for split, entry in _entries(settings, path):
        if (place := _locate(entry, settings, path)) is None:
            if split == "train" or split in collector.tree.splits:
                collector.fault(f"{path}: the {split} path {entry} does not exist")
        elif os.path.isdir(place):
            images[split] += _images_below(place, collector.tree)
        else:
            images[split] += listed_images(place, split, collector)
    return {split: list(dict.fromkeys(paths)) for split, paths in images.items()}


def _images_below(folder: str, tree: Tree) -> list[str]:
    prefix = os.path.join(folder, "")
    return [image for image in tree.images if image.startswith(prefix)]


def listed_images(path: str, split: str, collector: Collector) -> list[str]:
    """The images that a text file names, one a line, with or without folders and suffix."""
    images = []
    for line_number, line in enumerate(read_text(path).splitlines(), 1):
        if entry := line.strip().strip('"'):
            found = collector.tree.find_images(entry, path, split, has_suffix=is_image(entry))
            if len(found) == 1:
                images += found
            elif found:
                collector.fault(f"{path}:{line_number}: {entry} could be any of {', '.join(found[:5])}")
            elif is_image(entry):
                collector.findings.unreadable[entry] = split, f"{path}:{line_number}: there is no image {entry}"
            else:
                collector.fault(f"{path}:{line_number}: {entry!r:.80} names no image")
    return list(dict.fromkeys(images))
