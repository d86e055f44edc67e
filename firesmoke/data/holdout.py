"""A validation split for a dataset that has none."""

import hashlib
import logging
import os
from collections.abc import Sequence

import numpy as np

from firesmoke.boxes import Array
from firesmoke.data.dataset import Dataset, Sample
from firesmoke.data.duplicates import COMPARISON_SIZE, nearest
from firesmoke.data.store import ImageStore
from firesmoke.data.view import View

log = logging.getLogger(__name__)

SHARE = 0.2


def hold_out(dataset: Dataset) -> None:
    """Cut `val` from `train`, in place. The cut depends on the data alone, so that runs with other seeds compare."""
    store = ImageStore(View(COMPARISON_SIZE))
    store.scan(dataset.splits["train"])
    samples = store.readable(dataset.splits["train"])
    signatures, positive = store.signatures(samples), np.array([not sample.is_clear for sample in samples], bool)
    # Roboflow saves augmented copies of one picture as NAME.rf.HASH.
    sources = [sample.path.partition(".rf.")[0] for sample in samples]
    sequences = [sample.sequence or source for sample, source in zip(samples, sources, strict=True)]

    for keys, kept_whole in ((sequences, "sequences and near-duplicates"), (sources, "near-duplicates")):
        held = _without_leaks(samples, keys, signatures) if samples else positive
        if held.sum() >= SHARE / 4 * len(held) and positive[held].any() and positive[~held].any():
            how = f"keeping {kept_whole} on one side"
            break
    else:
        held = _last_block(positive) | _last_block(~positive)
        how = "the last by name, since the images are too few or too alike to separate"
    log.warning(
        "%s has no validation split: %d of %d images are held out, %s.", dataset.source, held.sum(), len(held), how
    )
    val = dict.fromkeys(sample for sample, out in zip(samples, held, strict=True) if out)
    dataset.splits |= {"train": [sample for sample in dataset.splits["train"] if sample not in val], "val": list(val)}
    dataset.category_ids["val"], dataset.needs_holdout = dataset.category_ids["train"], False


def _last_block(members: Array) -> Array:
    return members & (members.cumsum() > max(int(members.sum() * (1 - SHARE)), 1))


def _without_leaks(samples: Sequence[Sample], keys: Sequence[str], signatures: Array) -> Array:
    """Draw whole groups; join each group that has a look-alike on the other side to it, and draw again."""
    from scipy.sparse import coo_array, csgraph

    groups = np.unique(keys, return_inverse=True)[1]
    lots = np.array([_lot(sample) for sample in samples])
    while True:
        held = _draw(groups, lots)
        match, _ = nearest(signatures[held], signatures[~held])
        if (match < 0).all():
            return held
        edges = groups[held][match >= 0], groups[~held][match[match >= 0]]
        graph = coo_array((np.ones(len(edges[0])), edges), shape=(groups.max() + 1,) * 2)
        groups = csgraph.connected_components(graph, directed=False)[1][groups]


def _lot(sample: Sample) -> int:
    """A fixed random number for an image, which survives moving the dataset and adding to it."""
    return int.from_bytes(hashlib.sha256(os.fsencode(os.path.basename(sample.path))).digest()[:7])


def _draw(groups: Array, lots: Array) -> Array:
    sizes, first = np.bincount(groups), np.unique(groups, return_index=True)[1]
    order = np.argsort(lots[first], kind="stable")
    order = order[sizes[order] <= 2 * SHARE * len(groups)]
    return np.isin(groups, order[sizes[order].cumsum() - sizes[order] / 2 <= SHARE * len(groups)])
