"""Training batches. A batch depends only on the seed and its step, so a run can resume anywhere."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache, partial

import numpy as np

from firesmoke.boxes import Array
from firesmoke.data.augment import Strengths, draw_plan, output_side, render, with_pastes
from firesmoke.data.dataset import Sample, known_classes
from firesmoke.data.pipeline import UserPipeline
from firesmoke.data.store import ImageStore
from firesmoke.threads import map_ahead


@dataclass(frozen=True)
class Batch:
    images: Array  # (B, size, size, 3) uint8
    boxes: Array
    labels: Array
    image_of_box: Array
    known: Array  # (B, classes)


@lru_cache(maxsize=2)
def _shuffled(count: int, seed: int, epoch: int) -> Array:
    return np.random.default_rng([seed, epoch]).permutation(count)


class Loader:
    """Renders in threads, since OpenCV releases the interpreter: there are no processes to spawn or feed."""

    def __init__(
        self,
        samples: Sequence[Sample],
        classes: Sequence[str],
        store: ImageStore,
        batch_size: int,
        seed: int,
        pipeline: str | None = None,
    ) -> None:
        self.samples, self.classes, self.store, self.batch_size, self.seed = samples, classes, store, batch_size, seed
        self.pipeline = UserPipeline(pipeline) if pipeline else None
        self.steps_per_epoch = -(-len(samples) // batch_size)
        # A mosaic mixes only images with the same labelled classes, so that one mask serves the whole of it.
        self._partners, self._donors = defaultdict(list), defaultdict[object, list[Sample]](list)
        for sample in samples:
            self._partners[sample.known].append(sample)
            self._donors[sample.known] += [sample] * (not sample.is_clear)

    def batch(self, step: int, strengths: Strengths, rank: int = 0, ranks: int = 1) -> Batch:
        """This rank's part of a step's batch. An epoch's last batch is filled up from its first."""
        epoch, within = divmod(step, self.steps_per_epoch)
        positions = (within * self.batch_size + np.arange(self.batch_size))[rank::ranks]
        order = _shuffled(len(self.samples), self.seed, epoch)
        samples = [self.samples[index] for index in order[positions % len(order)]]
        side = output_side(self.store.view, strengths)
        images = np.empty((len(samples), side, side, 3), np.uint8)
        jobs = zip(samples, positions.tolist(), images, strict=True)
        boxes, labels = zip(*map_ahead(partial(self._render, epoch, strengths), jobs, len(samples)), strict=True)
        image_of_box = np.repeat(np.arange(len(samples)), [len(part) for part in labels])
        known = known_classes(samples, self.classes)
        return Batch(images, np.concatenate(boxes, dtype=np.float32), np.concatenate(labels), image_of_box, known)

    def _render(self, epoch: int, strengths: Strengths, job: tuple[Sample, int, Array]) -> tuple[Array, Array]:
        sample, position, out = job
        rng = np.random.default_rng([self.seed, epoch, position, 1])
        plan = draw_plan(sample, self._partners[sample.known], self.store.view, strengths, rng)
        plan = with_pastes(plan, self._donors[sample.known], self.store.view, strengths, rng)
        render(plan, self.store.pixels, out, self.store.view.motion)
        if self.pipeline is None:
            return plan.boxes, plan.labels
        out[:], boxes, labels = self.pipeline(out, plan.boxes, plan.labels, int(rng.integers(2**31)))
        return boxes, labels
