"""From a user's `--data`, `--classes` and `--rename` to datasets that share one class list."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path

from firesmoke.data.dataset import Dataset
from firesmoke.data.formats.recognise import read_dataset
from firesmoke.data.synthetic import demo_folder
from firesmoke.detections import class_key
from firesmoke.errors import InputError, bullets

log = logging.getLogger(__name__)


def read_datasets(
    sources: Sequence[str | Path], classes: Sequence[str] = (), rename: Sequence[str] = ()
) -> list[Dataset]:
    """Each dataset with its classes renamed and selected. Faults stay in its findings; see `require_sound`.

    `classes` names the labels of a dataset that has no names. Without such a dataset, it selects.
    """
    wanted, renamed = [class_key(name) for name in classes], _renames(rename)
    datasets = [read_dataset(demo_folder() if str(source) == "demo" else source, wanted) for source in sources]
    nameless = [dataset.source for dataset in datasets if dataset.named_by_user]
    if len(nameless) > 1 and wanted:
        raise InputError(
            f"{' and '.join(nameless)} have no class names, and their orders may differ, so one --classes cannot "
            "serve them all; put a classes.txt in each, with one name a line"
        )

    present = {name for dataset in datasets for name in dataset.classes}
    final = {renamed.get(name, name) for name in present}
    unknown = (renamed.keys() - present) | (set() if nameless else set(wanted) - final)
    if unknown and present:
        raise InputError(f"the data has no class {', '.join(sorted(unknown))}; it has {', '.join(sorted(present))}")

    def chosen(dataset: Dataset) -> Dataset:
        names = dict.fromkeys(filter(None, (renamed.get(name, name) for name in dataset.classes)))
        kept = [name for name in dict.fromkeys(wanted) if name in names] if wanted and not nameless else list(names)
        if dataset.classes and not kept:
            raise InputError(f"{dataset.source}: none of its classes ({', '.join(dataset.classes)}) is left")
        return dataset.with_classes(kept, renamed)

    return list(map(chosen, datasets))


def _renames(pairs: Sequence[str]) -> Mapping[str, str]:
    if malformed := [pair for pair in pairs if "=" not in pair]:
        raise InputError(f"--rename takes OLD=NEW, or OLD= to drop a class, not {malformed[0]!r}")
    return {class_key(old): class_key(new) for old, _, new in (pair.partition("=") for pair in pairs)}


def describe_repairs(dataset: Dataset) -> list[str]:
    counts = {**dataset.findings.repairs, "images are unlabelled and left out": dataset.findings.unlabelled.total()}
    return [f"{count:,} {what}" for what, count in counts.items() if count]


def require_sound(datasets: Sequence[Dataset]) -> None:
    """Raise with every fault of every dataset, or else say what was repaired."""
    if faults := [fault for dataset in datasets for fault in dataset.findings.faults]:
        raise InputError(bullets(f"The data has {len(faults):,} fault(s); `firesmoke audit` lists them all:", faults))
    for dataset in datasets:
        for repair in describe_repairs(dataset):
            log.info("%s: %s.", dataset.source, repair)
