"""The one interface to a checkpoint, an export or an ensemble."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import Any, TypeVar

import numpy as np
from PIL import Image

from firesmoke.config import DetectorOptions, Location, Share
from firesmoke.data.frames import Frame, Picture, read_frame
from firesmoke.detections import DEFAULT_THRESHOLD, Detections, class_key
from firesmoke.errors import InputError
from firesmoke.schema import validated
from firesmoke.threads import core_count, is_worker, map_ahead

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


class Detector(ABC):
    """Maps pictures to `Detections`. It keeps no state between calls."""

    classes: tuple[str, ...]
    image_size: int
    read_size: int | None = None  # the long side that is enough to decode a frame at; None for all of it
    uses_motion = False  # whether frames must bring their `earlier` ones
    parameters: int
    gflops: float
    held_out: tuple[str, ...]
    chosen_threshold: float | None = None  # by validation or by the user
    batch_size = 1

    @staticmethod
    def load(*weights: Location | Sequence[Location], **options: Any) -> "Detector":
        """Open weights, an export or a `detector.json`; several form an ensemble. Options are `predict`'s flags."""
        from firesmoke.inference.loading import load_detector

        paths = [path for given in weights for path in ([given] if isinstance(given, str | os.PathLike) else given)]
        return load_detector(DetectorOptions(weights=paths, **options))

    @property
    def threshold(self) -> float:
        return DEFAULT_THRESHOLD if self.chosen_threshold is None else self.chosen_threshold

    @abstractmethod
    def candidates(self, frames: Sequence[Frame], floor: float) -> list[Detections]:
        """For each frame, the detections that score at least `floor`, whatever the detector's threshold."""

    @abstractmethod
    def recipe(self) -> dict[str, Any]:
        """What `detector.json` must hold to build this detector again."""

    def __call__(self, picture: Picture, threshold: float | None = None) -> Detections:
        """Detect in a path, a PIL image or an RGB array."""
        return self.candidates([self._read(picture)], self._floor(threshold))[0]

    def batch(self, pictures: Iterable[Picture], threshold: float | None = None) -> Iterator[Detections]:
        """Detect in many pictures, in order, on every core."""
        if isinstance(pictures, str | os.PathLike | Image.Image):
            raise InputError("batch takes several pictures; call the detector itself for one")
        floor = self._floor(threshold)
        # Reading runs ahead, and a camera loop may refill the array that it gave us.
        owned = (picture.copy() if isinstance(picture, np.ndarray | Image.Image) else picture for picture in pictures)
        return self.in_chunks(lambda chunk: self.candidates([self._read(p) for p in chunk], floor), owned)

    def in_chunks(self, work: Callable[[list[_Item]], list[_Result]], items: Iterable[_Item]) -> Iterator[_Result]:
        """Run `work` on chunks of `batch_size` items side by side. One image a core beats all cores on one image."""
        remaining = iter(items)
        chunks = iter(lambda: list(islice(remaining, self.batch_size)), [])
        if is_worker():  # the cores are already shared out
            return chain.from_iterable(map(work, chunks))
        return chain.from_iterable(
            map_ahead(work, chunks, workers=min(core_count(), 16 if self.batch_size == 1 else 6))
        )

    def select(self, names: Sequence[str]) -> tuple[str, ...]:
        """The classes that a user asked for, or all."""
        if unknown := set(map(class_key, names)) - set(self.classes):
            raise InputError(f"the model has no class {', '.join(sorted(unknown))}; it has {', '.join(self.classes)}")
        return tuple(map(class_key, names)) or self.classes

    def _read(self, picture: Picture) -> Frame:
        if self.uses_motion and not isinstance(picture, Frame):
            raise InputError("a motion model sees nothing in a lone picture; use `watch`, or frames from a History")
        return read_frame(picture, self.read_size)

    def _floor(self, threshold: float | None) -> float:
        return self.threshold if threshold is None else validated(Share, threshold, "threshold")
