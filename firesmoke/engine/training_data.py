"""A run's data: read, merged by class name, checked and decoded."""

import logging
import os
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from firesmoke.boxes import Array, sides
from firesmoke.config import TrainConfig
from firesmoke.data.audit import count_tiny_boxes, find_leaks
from firesmoke.data.dataset import Dataset, Sample
from firesmoke.data.holdout import hold_out
from firesmoke.data.letterbox import GREY
from firesmoke.data.motion import HISTORY_SECONDS, LEAST_LAG
from firesmoke.data.reading import read_datasets, require_sound
from firesmoke.data.store import ImageStore
from firesmoke.data.view import View
from firesmoke.errors import InputError, bullets
from firesmoke.memory import memory_budget
from firesmoke.reports.text import leak_note, tiny_note

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class TrainingData:
    classes: tuple[str, ...]
    train: list[Sample]
    val: list[Sample]
    store: ImageStore
    held_out: tuple[str, ...]
    leaking: int
    unreadable: list[str]

    def box_sides(self) -> Array:
        """Every training box's width and height at the input size."""
        found = np.concatenate([sides(self.store.view.boxes_of(sample)) for sample in self.train])
        return found[found.min(1) > 0]


def _has_boxes(samples: Sequence[Sample]) -> bool:
    return any(not sample.is_clear for sample in samples)


def _split_for_training(dataset: Dataset) -> bool:
    """See to it that the dataset has what training needs. Returns whether validation had to be held out."""
    if "train" not in dataset.splits:
        raise InputError(
            f"{dataset.source} has no labelled training split; it has {', '.join(dataset.splits) or 'none'}"
        )
    if "val" in dataset.splits or not _has_boxes(dataset.splits["train"]):  # clear images alone all go to training
        return False
    hold_out(dataset)
    return True


def prepare_data(config: TrainConfig, view: View) -> TrainingData:
    datasets = read_datasets(config.data, config.classes, config.rename)
    require_sound(datasets)
    held_out = tuple(dataset.fingerprint for dataset in datasets if _split_for_training(dataset))
    classes = tuple(dict.fromkeys(name for dataset in datasets for name in dataset.classes))
    datasets = [dataset.with_classes(classes) for dataset in datasets]
    train, val = ([s for dataset in datasets for s in dataset.splits.get(split, ())] for split in ("train", "val"))

    store = ImageStore(view, memory_budget(int(os.environ.get("LOCAL_WORLD_SIZE", 1))))
    store.scan([*train, *val])
    train, val = [sample for sample in store.readable(train) if sample.is_learnable], store.readable(val)
    skipped = (message for d in datasets for split in ("train", "val") for message in d.findings.unreadable_in(split))
    unreadable = sorted({*store.unreadable.values(), *skipped})
    if unreadable:
        log.warning(bullets(f"{len(unreadable):,} image(s) cannot be read and are left out:", unreadable, most=10))
    sources = ", ".join(dataset.source for dataset in datasets)
    if not _has_boxes(train):
        raise InputError(f"{sources}: the training data has no boxes at all; are the labels where the images are?")
    if view.motion and not any((store.pixels(s)[..., 1:] != GREY).any() for s in train if not s.is_clear):
        raise InputError(
            f"{sources}: no frame with a box has an earlier one of the same view, {LEAST_LAG} s to "
            f"{HISTORY_SECONDS // 60} minutes before it in its folder, so there is no motion to learn"
        )
    if not val:
        raise InputError(f"{sources}: there are too few images to train on some and validate on others")
    if not _has_boxes(val):
        log.warning("Validation has no boxes, so it gives no AP and no threshold.")

    log.info("%d training and %d validation images of %s.", len(train), len(val), ", ".join(classes))
    leaks = find_leaks(val, train, store)
    log.log(logging.WARNING if leaks else logging.INFO, leak_note(leaks, len(val), "validation", "training"))
    if tiny := count_tiny_boxes(train, view):
        log.warning(tiny_note(tiny, view.image_size))
    return TrainingData(classes, train, val, store, held_out, len(leaks), unreadable)
