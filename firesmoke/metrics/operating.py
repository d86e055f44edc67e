"""What happens at a score threshold, at IoU 0.5: fires found, false detections and the choice of that threshold."""

import numpy as np

from firesmoke.boxes import Array
from firesmoke.metrics.coco import Scores
from firesmoke.metrics.matching import overlapping_pairs


def _share(part: int | np.integer, whole: int | np.integer) -> float | None:
    return float(part / whole) if whole else None


class Outcomes:
    """Each detection as a hit, a false one or neither, and each object with the score that found it."""

    def __init__(self, scores: Scores, clear: Array) -> None:
        """`clear` says for each image whether it holds no object."""
        self.truth, self.found, self.clear = scores.truth, scores.found, clear
        self.false = scores.taken < 0
        self.hit = ~np.append(self.truth.ignored, True)[scores.taken]
        self.found_at = np.full(len(self.truth.labels), -np.inf)
        self.found_at[scores.taken[self.hit]] = self.found.scores[self.hit]
        self.worst_false = np.full(len(clear), -np.inf)
        np.maximum.at(self.worst_false, self.found.images[self.false], self.found.scores[self.false])

    def at(self, threshold: float, label: int | None = None) -> dict[str, float | None]:
        passed, objects = self.found.scores >= threshold, ~self.truth.ignored
        if label is not None:
            passed, objects = passed & (self.found.labels == label), objects & (self.truth.labels == label)
        hits, false = (passed & self.hit).sum(), (passed & self.false).sum()
        flagged = self.clear[np.unique(self.found.images[passed])].sum()
        return {
            "objects": int(objects.sum()),
            "hits": int(hits),
            "false_detections": int(false),
            "precision": _share(hits, hits + false),
            "recall": _share(hits, objects.sum()),
            "clear_images_flagged": int(flagged),
            "false_alarm_rate": _share(flagged, self.clear.sum()),
        }

    def best_threshold(self) -> float | None:
        """The threshold with the highest F1, halfway down to the next score. None if nothing is ever found."""
        if not self.hit.any():
            return None
        counted = self.hit | self.false
        values, position = np.unique(self.found.scores[counted], return_inverse=True)
        hits = np.bincount(position, self.hit[counted])[::-1].cumsum()[::-1]
        detections = np.bincount(position)[::-1].cumsum()[::-1]
        best = int(np.argmax(hits / (detections + (~self.truth.ignored).sum())))  # on a tie the lowest, to miss less
        return float(values[max(best - 1, 0) : best + 1].mean())

    def false_alarm_curve(self) -> tuple[Array, Array]:
        """Recall, and the share of clear images flagged, as the threshold falls."""
        found_at, flagged_at = np.sort(self.found_at[~self.truth.ignored]), np.sort(self.worst_false[self.clear])
        thresholds = np.unique(np.quantile(np.append(self.found.scores[self.hit], 1), np.linspace(0, 1, 200)))[::-1]
        recall, flagged = (1 - np.searchsorted(at, thresholds) / len(at) for at in (found_at, flagged_at))
        return recall, flagged

    def confusion(self, threshold: float, class_count: int) -> Array:
        """Counts by true class (rows) and detected class (columns); the last of each is the background."""
        passed = self.found.scores >= threshold
        missed, false = ~self.truth.ignored & (self.found_at < threshold), passed & self.false
        matrix = np.zeros((class_count + 1, class_count + 1), int)
        np.add.at(matrix, (self.found.labels[passed & self.hit],) * 2, 1)
        # A false detection on a missed object is that object under the wrong class.
        rows = np.flatnonzero(false)
        detection, target, iou = overlapping_pairs(
            self.truth, self.found.take(rows), self.truth.images, self.found.images[rows]
        )
        for pair in np.argsort(-iou):
            row, column = target[pair], rows[detection[pair]]
            if missed[row] and false[column] and self.truth.labels[row] != self.found.labels[column]:
                missed[row] = false[column] = False
                matrix[self.truth.labels[row], self.found.labels[column]] += 1
        np.add.at(matrix[:, -1], self.truth.labels[missed], 1)
        np.add.at(matrix[-1], self.found.labels[false], 1)
        return matrix
