"""A user's own albumentations pipeline, applied after ours."""

import threading

import numpy as np

from firesmoke.boxes import Array
from firesmoke.data.letterbox import Letterbox
from firesmoke.errors import InputError
from firesmoke.optional import keep_libraries_offline
from firesmoke.registry import lookup


class UserPipeline:
    def __init__(self, name: str) -> None:
        self.name, self.factory = name, lookup("augmentation", name, {})
        self._per_thread = threading.local()  # a pipeline holds its random state, so threads cannot share one

    def __call__(self, pixels: Array, boxes: Array, labels: Array, seed: int) -> tuple[Array, Array, Array]:
        if not hasattr(self._per_thread, "compose"):
            keep_libraries_offline()
            import albumentations

            made = self.factory()
            whole = isinstance(made, albumentations.Compose)
            transforms = made.transforms if whole else made if isinstance(made, list) else [made]
            visibility = (
                made.processors["bboxes"].params.min_visibility if whole and "bboxes" in made.processors else 0.1
            )
            box_format = albumentations.BboxParams("pascal_voc", ["labels"], min_visibility=visibility, clip=True)
            self._per_thread.compose = albumentations.Compose(transforms, box_format, p=made.p if whole else 1)
        self._per_thread.compose.set_random_seed(seed)
        result = self._per_thread.compose(image=pixels, bboxes=boxes, labels=labels)

        image = result["image"]
        if not isinstance(image, np.ndarray) or image.dtype != np.uint8 or image.shape[2:] != (3,):
            raise InputError(f"augmentation {self.name} must give uint8 RGB; leave out Normalize and ToTensorV2")
        letterbox = Letterbox.plan((image.shape[1], image.shape[0]), len(pixels), square=True)
        moved = letterbox.to_canvas(np.reshape(result["bboxes"], (-1, 4)))
        return letterbox.apply(image), moved, np.array(result["labels"], int)
