"""Average precision and recall as COCO defines them, and the papers' size APs."""

from dataclasses import dataclass

import numpy as np

from firesmoke.boxes import Array, area
from firesmoke.metrics.matching import IOU_THRESHOLDS, Found, Truth, as_bits, match, overlapping_pairs, rank_detections

RECALLS = np.linspace(0, 1, 101)
PAPER_SIDE = 640
_RANGES = np.array([[0, 1e10], [0, 32**2], [32**2, 96**2], [96**2, 1e10]])  # all, small, medium, large
# The rules: COCO's four ranges at ten thresholds each, then the papers' three ranges at 0.5.
_RANGE_OF_RULE = np.r_[np.repeat(np.arange(4), 10), 4, 5, 6]
_THRESHOLD_OF_RULE = np.r_[np.tile(IOU_THRESHOLDS, 4), 0.5, 0.5, 0.5]
_ALL, _SMALL, _MEDIUM, _LARGE = (slice(start, start + 10) for start in range(0, 40, 10))
_AP_RULES = {"AP": _ALL, "AP50": slice(0, 1), "AP75": slice(5, 6), "APS": _SMALL, "APM": _MEDIUM, "APL": _LARGE}
_PAPER_RULES = {"AP50_small": [40], "AP50_medium": [41], "AP50_large": [42]}
_AR_RULES = {
    "AR1": (0, _ALL),
    "AR10": (1, _ALL),
    "AR100": (2, _ALL),
    "ARS": (2, _SMALL),
    "ARM": (2, _MEDIUM),
    "ARL": (2, _LARGE),
}


@dataclass(frozen=True)
class Scores:
    truth: Truth
    found: Found  # by class, then falling score
    taken: Array  # (detections,) the object that each takes at IoU 0.5, or -1
    precision: Array  # (classes, rules, 101); NaN where there is no object
    recall: Array  # (classes, rules, 3) with 1, 10 and 100 detections an image

    def figures(self, label: int | None = None) -> dict[str, float | None]:
        """For one class, or the mean over those that have objects. None where there are no such objects."""
        which = slice(None) if label is None else [label]
        precision, recall = self.precision[which], self.recall[which]
        figures = {name: _mean(precision[:, rules]) for name, rules in _AP_RULES.items()}
        figures |= {name: _mean(recall[:, rules, cap]) for name, (cap, rules) in _AR_RULES.items()}
        figures |= {name: _mean(precision[:, rules]) for name, rules in _PAPER_RULES.items()}
        small, large = figures["AP50_small"], figures["AP50_large"]
        return figures | {"AP50_small_large": None if small is None or large is None else (small + large) / 2}


def _mean(values: Array) -> float | None:
    present = values[~np.isnan(values)]
    return float(present.mean()) if present.size else None


def _in_ranges(areas: Array, to_paper: Array) -> Array:
    """(7, N): whether each area lies in each of COCO's ranges, then in each of the papers'."""
    both = [(areas, _RANGES), (areas * to_paper, _RANGES[1:])]
    return np.array([(values >= low) & (values <= high) for values, ranges in both for low, high in ranges])


def score(truth: Truth, found: Found, image_sizes: Array, class_count: int) -> Scores:
    """`image_sizes` is (images, 2). Tied scores keep the order given."""
    found, ranks = rank_detections(found, class_count)
    to_paper = PAPER_SIDE**2 / np.where(image_sizes > 0, image_sizes, np.nan).prod(1)  # an unknown size is in no range
    counted = _in_ranges(truth.areas, to_paper[truth.images]) & ~truth.ignored
    inside = _in_ranges(area(found.boxes), to_paper[found.images])

    groups = (rows.images * class_count + rows.labels for rows in (truth, found))
    pairs = overlapping_pairs(truth, found, *groups)
    rows, taken, rules = match(pairs, ranks, truth.crowd, as_bits(counted[_RANGE_OF_RULE]), _THRESHOLD_OF_RULE)

    precision = np.full((class_count, len(_RANGE_OF_RULE), len(RECALLS)), np.nan)
    recall = np.full((class_count, len(_RANGE_OF_RULE), 3), np.nan)
    bounds = np.searchsorted(found.labels, np.arange(class_count + 1))
    for label in np.unique(truth.labels):
        start, stop = bounds[label : label + 2]
        own = slice(*np.searchsorted(rows, [start, stop]))
        totals = counted[:, truth.labels == label].sum(1)
        inside_so_far = inside[:, start:stop].cumsum(1, dtype=np.int32)
        for rule, size in enumerate(_RANGE_OF_RULE):
            if totals[size]:
                matched = np.flatnonzero(rules[own] & (1 << rule) != 0)
                at, is_hit = rows[own][matched], counted[size, taken[own][matched]]
                # False detections are those inside the size range that took no object.
                false = (inside_so_far[size, at - start] - inside[size, at].cumsum())[is_hit]
                precision[label, rule] = _read_curve(false, totals[size])
                recall[label, rule] = [np.count_nonzero(ranks[at[is_hit]] < cap) / totals[size] for cap in (1, 10, 100)]

    at_half = np.full(len(ranks), -1)
    at_half[rows[rules & 1 != 0]] = taken[rules & 1 != 0]
    return Scores(truth, found, at_half, precision, recall)


def _read_curve(false_before_hit: Array, total: int) -> Array:
    """Precision at the 101 recalls. It peaks only at hits, so the other detections need not be visited."""
    hits = np.arange(1, len(false_before_hit) + 1)
    envelope = np.maximum.accumulate((hits / (hits + false_before_hit))[::-1])[::-1]
    return np.append(envelope, 0)[np.searchsorted(hits / total, RECALLS)]
