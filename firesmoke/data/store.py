"""Decoding a dataset's images once: to check them, to compare them and, where they fit, to keep them."""

from collections.abc import Iterable, Sequence

import numpy as np
from tqdm import tqdm

from firesmoke.boxes import Array
from firesmoke.data.dataset import Sample
from firesmoke.data.duplicates import signature
from firesmoke.data.frames import Frame, UnreadableImageError
from firesmoke.data.sequences import Sequences
from firesmoke.data.view import View
from firesmoke.threads import map_ahead


class ImageStore:
    """Images as a `View` prepares them. Those past the memory budget are decoded again when needed."""

    def __init__(self, view: View, budget: int = 0) -> None:
        self.view, self.budget, self._sequences = view, budget, Sequences(view.read_size)
        self.unreadable: dict[str, str] = {}
        self._kept: dict[str, Array] = {}
        self._signatures: dict[str, Array] = {}

    def scan(self, samples: Iterable[Sample]) -> None:
        new = list({sample.path: sample for sample in samples if sample.path not in self._signatures}.values())
        results = tqdm(map_ahead(self._examine, new), "Reading images", len(new), leave=False, disable=None)
        for sample, result in zip(new, results, strict=True):
            if isinstance(result, str):
                self.unreadable[sample.path] = result
                continue
            pixels, self._signatures[sample.path] = result
            if pixels.nbytes <= self.budget:
                self._kept[sample.path] = pixels
                self.budget -= pixels.nbytes

    def _examine(self, sample: Sample) -> tuple[Array, Array] | str:
        try:
            pixels = self.pixels(sample)
        except UnreadableImageError as error:
            return str(error)
        return pixels, signature(pixels[..., [0, 0, 0]] if self.view.motion else pixels)

    def readable(self, samples: Iterable[Sample]) -> list[Sample]:
        return [sample for sample in samples if sample.path in self._signatures]

    def signatures(self, samples: Sequence[Sample]) -> Array:
        return np.array([self._signatures[sample.path] for sample in samples])

    def pixels(self, sample: Sample) -> Array:
        if (kept := self._kept.get(sample.path)) is not None:
            return kept
        return self.view.read(sample.path, self._sequences).pixels

    def frame(self, sample: Sample) -> Frame:
        return Frame(self.pixels(sample), sample.size, sample.path)
