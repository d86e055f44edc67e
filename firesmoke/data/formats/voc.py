"""Pascal VOC datasets: an XML file for each image."""

import os
from dataclasses import dataclass, field
from xml.parsers import expat

import numpy as np

from firesmoke.data.dataset import Dataset
from firesmoke.data.formats.layout import DEFAULT_SPLIT, Tree, group_by_stem, pairing_key, spelling, split_named, stem
from firesmoke.data.formats.samples import Collector, number
from firesmoke.data.formats.yolo_splits import listed_images
from firesmoke.detections import class_key
from firesmoke.errors import InputError
from firesmoke.files import read_bytes


@dataclass
class _Element:
    tag: str
    line: int
    text: str = ""
    children: list["_Element"] = field(default_factory=list)

    def all(self, tag: str) -> list["_Element"]:
        return [child for child in self.children if child.tag == tag]

    def value(self, *tags: str) -> str:
        found = self.all(tags[0]) if tags else None
        return self.text.strip() if found is None else found[0].value(*tags[1:]) if found else ""


def _parse(path: str) -> _Element:
    """Expat directly, since ElementTree forgets line numbers and expands entities."""
    parser, stack = expat.ParserCreate(), [_Element("", 0)]

    def start(tag: str, _: object) -> None:
        stack.append(_Element(tag.rpartition(":")[2].lower(), parser.CurrentLineNumber))
        stack[-2].children.append(stack[-1])

    def text(content: str) -> None:
        stack[-1].text += content

    def refuse_entity(*_: object) -> None:
        raise InputError(f"{path}:{parser.CurrentLineNumber}: XML entities are refused; write the value out")

    parser.StartElementHandler, parser.EndElementHandler = start, lambda _: stack.pop()
    parser.CharacterDataHandler, parser.EntityDeclHandler, parser.buffer_text = text, refuse_entity, True
    try:
        parser.Parse(read_bytes(path).lstrip(), True)
    except expat.ExpatError as error:
        raise InputError(f"{path}:{error.lineno}: broken XML: {expat.ErrorString(error.code)}") from None
    except (ValueError, LookupError) as error:
        raise InputError(f"{path}:1: {error}; save the file as UTF-8") from None
    return stack[0].children[0]


def annotation_files(tree: Tree) -> list[str]:
    """The XML files, without the side files that mapping tools leave beside images."""
    return [path for path in tree.ending(".xml") if not path.lower().endswith(".aux.xml")]


def read_voc(tree: Tree, source: str) -> Dataset:
    collector, classes = Collector(tree), dict[str, int]()
    listed = _image_sets(collector)
    by_key: dict[str, list[str]] = {}
    for image in tree.images:
        by_key.setdefault(pairing_key(image), []).append(image)
    xml_stems = group_by_stem(annotation_files(tree))
    labelled, stray = set(), []

    for path in annotation_files(tree):
        images = by_key.get(pairing_key(path), [])
        if not images and len(xml_stems[spelling(stem(path))]) == 1:
            images = tree.find_images(stem(path), path, tree.split_of(path), has_suffix=False)
            images = images if len(images) == 1 else []
        labelled.update(images)
        try:
            root = _parse(path)
        except InputError as error:
            collector.fault(error)
            continue
        if root.tag != "annotation":
            if images or root.all("image"):
                collector.fault(f"{path}:{root.line}: expected Pascal VOC's <annotation>, not <{root.tag}>")
        elif not images:
            stray.append(path)
        else:
            image = next((i for i in images if os.path.basename(i) == root.value("filename")), images[0])
            splits = listed.get(image, []) if listed else [tree.split_of(image) or tree.split_of(path) or DEFAULT_SPLIT]
            _add(root, path, image, splits, classes, collector)

    bare = [image for image in tree.images if image not in labelled and (not listed or image in listed)]
    collector.findings.unlabelled.update(listed.get(i, [tree.split_of(i) or DEFAULT_SPLIT])[0] for i in bare)
    collector.check_strays(stray, bare)
    dataset = collector.dataset(source, "VOC", list(classes)).with_classes(sorted(classes))
    dataset.category_ids = {split: dict(enumerate(dataset.classes)) for split in dataset.splits}
    return dataset


def _image_sets(collector: Collector) -> dict[str, list[str]]:
    """The splits of each image that `ImageSets` lists."""
    lists = [path for path in collector.tree.ending(".txt") if "imagesets" in spelling(path).split("/")[-3:]]
    lists = [path for path in lists if "main" in spelling(path).split("/")[-2:]] or lists
    by_split = {split: path for path in lists if (split := split_named(stem(path)))}
    if "train" not in by_split and (both := [path for path in lists if stem(path).lower() == "trainval"]):
        by_split["train"] = both[0]
    splits: dict[str, list[str]] = {}
    for split, path in sorted(by_split.items(), reverse=True):
        for image in listed_images(path, split, collector):
            if not (stem(path).lower() == "trainval" and "val" in splits.get(image, ())):
                splits.setdefault(image, []).append(split)
    collector.findings.repairs["images are in no list of ImageSets and are not used"] += (
        len(collector.tree.images) - len(splits) if splits else 0
    )
    return splits


def _add(
    root: _Element, path: str, image: str, splits: list[str], classes: dict[str, int], collector: Collector
) -> None:
    rows, difficult, faults_before = [], [], len(collector.findings.faults)
    for item in root.all("object"):
        try:
            if not (name := class_key(item.value("name"))):
                raise ValueError("the object has no <name>")
            x1, y1, x2, y2 = (_number_at(item, "bndbox", corner) for corner in ("xmin", "ymin", "xmax", "ymax"))
            rows.append((classes.setdefault(name, len(classes)), min(x1, x2), min(y1, y2), max(x1, x2), max(y1, y2)))
            difficult.append(item.value("difficult").lower() in ("1", "1.0", "true"))
        except ValueError as error:
            collector.fault(f"{path}:{item.line}: {error}")
    try:
        width, height = (
            round(_number_at(root, "size", s)) if root.value("size", s) else 0 for s in ("width", "height")
        )
    except ValueError as error:
        collector.fault(f"{path}:{root.all('size')[0].line}: {error}")
    for split in splits if len(collector.findings.faults) == faults_before else ():
        if frame := collector.frame_of_labels(image, split, (width, height), path):
            collector.add(split, image, frame[0], rows, frame[1], difficult=np.array(difficult, bool))


def _number_at(element: _Element, *tags: str) -> float:
    try:
        return number(element.value(*tags))
    except ValueError as error:
        raise ValueError(f"<{tags[-1]}>: {error}") from None
