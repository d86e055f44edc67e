"""Telling from a path which format a dataset has and where its root is."""

import os
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from firesmoke.data.dataset import Dataset
from firesmoke.data.formats.coco import is_coco, read_coco
from firesmoke.data.formats.layout import Tree, is_layout_folder, split_in_name, split_named, stem
from firesmoke.data.formats.voc import annotation_files, read_voc
from firesmoke.data.formats.yolo import label_files, read_yolo
from firesmoke.data.formats.yolo_splits import dataset_root
from firesmoke.errors import InputError
from firesmoke.files import read_json, read_text

_ANNOTATION_NAME = re.compile(r"annot|instances|label|coco|train|val|test", re.IGNORECASE)


def read_dataset(source: str | Path, names: Sequence[str] = ()) -> Dataset:
    """Read a dataset's folder, a part of it, its YAML file or a COCO file. `names` serve YOLO labels that have none."""
    path, source = os.path.abspath(source), str(source)
    if not os.path.exists(path):
        raise InputError(f"{source}: there is no such file or folder")
    if path.lower().endswith((".yaml", ".yml")):
        return read_yolo(Tree(dataset_root(path)), source, path, names)
    if path.lower().endswith(".json"):
        if not is_coco(content := read_json(path)):
            raise InputError(f"{source}: not a COCO file, which has `images`, `annotations` and `categories`")
        return read_coco(Tree(str(_layout_above(os.path.dirname(path))[-1])), source, {path: content})
    if not os.path.isdir(path):
        raise InputError(f"{source}: expected a dataset's folder, its YAML file or a COCO JSON file")

    tree = Tree(path)
    # A part such as `val` or `images/train` may have its labels or names further up.
    roots = [] if _describes_itself(tree) else list(filter(_holds_labels_or_names, _layout_above(path)[1:]))
    if roots:
        part = _part_of(_read_tree(Tree(str(roots[-1])), source, names, wanted=tree), tree)
        if part.splits or part.findings.faults or not label_files(tree):
            return part
    dataset = _read_tree(tree, source, names)
    if (split := split_named(os.path.basename(path))) and list(dataset.splits) == ["train"]:
        dataset.findings.unreadable = {image: (split, why) for image, (_, why) in dataset.findings.unreadable.items()}
        dataset.findings.unlabelled = Counter({split: dataset.findings.unlabelled.total()})
        dataset.splits, dataset.category_ids = {split: dataset.splits["train"]}, {split: dataset.category_ids["train"]}
    return dataset


def _describes_itself(tree: Tree) -> bool:
    named = _settings_files(tree) or tree.ending("classes.txt", ".names") or annotation_files(tree) or _json_files(tree)
    return bool(
        tree.images
        and (named or not is_layout_folder(os.path.basename(tree.root)) or (tree.splits and label_files(tree)))
    )


def _layout_above(folder: str) -> list[Path]:
    """A folder and its parents, while only a dataset's layout explains them: `train`, `annotations/YOLO_CV`."""
    chain = [Path(folder)]
    while len(chain) < 5 and (
        is_layout_folder(chain[-1].name) or any(above.name.lower() == "annotations" for above in chain[-1].parents[:2])
    ):
        chain.append(chain[-1].parent)
    return chain


def _holds_labels_or_names(folder: Path) -> bool:
    signs = ("labels", "label", "annotations", "classes.txt", ".names", ".yaml", ".yml", ".json")
    return any(entry.name.lower().endswith(signs) for entry in folder.iterdir())


def _part_of(dataset: Dataset, part: Tree) -> Dataset:
    if part.images:
        inside = os.path.join(part.root, "")
        splits = {name: [s for s in samples if s.path.startswith(inside)] for name, samples in dataset.splits.items()}
        dataset.splits = {name: samples for name, samples in splits.items() if samples}
        findings = dataset.findings
        findings.unreadable = {path: why for path, why in findings.unreadable.items() if path.startswith(inside)}
        findings.unlabelled = Counter({name: findings.unlabelled[name] for name in dataset.splits})
    return dataset


def _settings_files(tree: Tree) -> list[str]:
    """The shallowest YAML files that describe a dataset."""
    pattern = re.compile(r"""(^|[{,])\s*["']?(names|train)["']?\s*:""", re.MULTILINE)
    found = [path for path in tree.ending(".yaml", ".yml") if len(tree.folders(path)) < 4]
    found = [path for path in found if stem(path) in ("data", "dataset") or pattern.search(read_text(path))]
    found = [path for path in found if path.count(os.sep) == min(other.count(os.sep) for other in found)]
    return [path for path in found if stem(path) == "data"] or found


def _json_files(tree: Tree) -> list[str]:
    return [path for path in tree.ending(".json") if not stem(path).startswith(("captions_", "person_keypoints_"))]


def _read_tree(tree: Tree, source: str, names: Sequence[str], wanted: Tree | None = None) -> Dataset:
    """Where a dataset comes in several formats, those that name their classes come first."""
    # Asked for one copy of the annotations, leave the others aside.
    if wanted and not wanted.images:
        tree.files = [*wanted.files, *tree.images]
    if settings := _settings_files(tree):
        if len(settings) > 1:
            raise InputError(f"{source} holds several datasets; pass one of {', '.join(settings)}")
        if (root := dataset_root(settings[0])) != tree.root:
            tree = Tree(root)
        if label_files(tree) or not (_json_files(tree) or annotation_files(tree)):
            return read_yolo(tree, source, settings[0], names)

    coco, faults = _coco_files(tree)
    if coco or faults:
        dataset = read_coco(tree, source, coco)
        dataset.findings.faults[:0] = faults
        return dataset
    if not tree.images:
        raise InputError(f"{source}: there are no images in this folder")
    image_stems = set(map(stem, tree.images))
    if any(stem(path) in image_stems for path in annotation_files(tree)):
        return read_voc(tree, source)
    # Images with labels that we cannot read must not pass for clear ones.
    foreign = [p for p in tree.ending(".json", ".csv") if stem(p) in image_stems or _ANNOTATION_NAME.search(stem(p))]
    foreign += annotation_files(tree) + tree.ending("_annotations.txt")
    if foreign and not any(stem(path) in image_stems for path in label_files(tree)):
        raise InputError(f"{foreign[0]}: these labels fit no image, or are not YOLO text, COCO JSON or Pascal VOC XML")
    return read_yolo(tree, source, None, names)


def _coco_files(tree: Tree) -> tuple[dict[str, Any], list[str]]:
    files, faults = {}, []
    for path in _json_files(tree):
        try:
            if is_coco(content := read_json(path)):
                files[path] = content
        except InputError as error:
            if split_in_name(path) or _ANNOTATION_NAME.search(path.removeprefix(tree.root)) or not label_files(tree):
                faults.append(str(error))
    return files, faults
