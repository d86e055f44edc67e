"""Where the files of a dataset lie, and which split a path belongs to."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property, lru_cache
from itertools import takewhile

from firesmoke.data.frames import is_image
from firesmoke.files import walk

SPLITS: tuple[str, ...] = ("train", "val", "test")
DEFAULT_SPLIT = "train"
_SPLIT = re.compile(r"(train|val|test)(?:ing|id|idation)?[-_ ]?(?:set)?\d*", re.IGNORECASE)
_CONTAINERS = {"images", "image", "imgs", "img", "jpegimages", "labels", "label", "annotations"}


def split_named(name: str) -> str | None:
    """`valid`, `Validation` and `val2017` all give `val`."""
    match = _SPLIT.fullmatch(name)
    return match[1].lower() if match else None


def split_in_name(path: str) -> str | None:
    """The split in a file name such as `instances_val2017.json`."""
    return next(filter(None, map(split_named, re.split(r"[\W_]+", stem(path)))), None)


def stem(path: str) -> str:
    return os.path.splitext(os.path.basename(path))[0]


def spelling(text: str) -> str:
    """A form in which Windows' and macOS's spellings of one path are equal."""
    return unicodedata.normalize("NFC", text).replace("\\", "/").lower()


@lru_cache(maxsize=1024)
def _without_containers(folder: str) -> str:
    return "/".join(split_named(part) or part for part in spelling(folder).split("/") if part not in _CONTAINERS)


def pairing_key(path: str) -> str:
    """What an image shares with its label file: `train/images/a.jpg` and `labels/train/a.txt` give `train/a`."""
    return f"{_without_containers(os.path.dirname(path))}/{spelling(stem(path))}"


def is_layout_folder(name: str) -> bool:
    return name.lower() in _CONTAINERS or split_named(name) is not None


class Tree:
    """The files below a dataset's root, listed once."""

    def __init__(self, root: str) -> None:
        self.root, self.files = root, list(walk(root))
        self.images = [path for path in self.files if is_image(path)]

    def ending(self, *suffixes: str) -> list[str]:
        return [path for path in self.files if path.lower().endswith(suffixes)]

    def folders(self, path: str) -> list[str]:
        """The folder names between the root and a file."""
        return os.path.dirname(path).removeprefix(self.root).split(os.sep)

    def split_of(self, path: str) -> str | None:
        return next(filter(None, map(split_named, self.folders(path))), None)

    def sequence_of(self, path: str) -> str:
        """A folder that the layout does not explain, such as `camera/day`, holds one sequence."""
        nested = path.startswith(self.root) and not all(
            not name or is_layout_folder(name) for name in self.folders(path)
        )
        return os.path.dirname(path) if nested else ""

    @cached_property
    def splits(self) -> set[str]:
        """The splits that have a folder of images."""
        return set(filter(None, map(self.split_of, self.images)))

    @cached_property
    def _images_by_stem(self) -> dict[str, list[str]]:
        return group_by_stem(self.images)

    def find_images(self, written: str, near: str, split: str | None, has_suffix: bool = True) -> list[str]:
        """The images that best fit a path written in the file `near`. Several mean that it is ambiguous."""
        written = spelling(written) + ("" if has_suffix else ".*")
        candidates = self._images_by_stem.get(stem(written), [])
        if has_suffix:
            candidates = [path for path in candidates if spelling(os.path.basename(path)) == written.split("/")[-1]]

        def fit(path: str) -> tuple[int, bool, int]:
            tail = _shared(spelling(path).split("/")[-2::-1], written.split("/")[-2::-1])
            return tail, self.split_of(path) == split, _shared(path.split(os.sep), near.split(os.sep))

        if split in self.splits:  # then an image in another split's folder is only a namesake
            candidates = [path for path in candidates if self.split_of(path) in (split, None) or fit(path)[0]]
        if len(candidates) < 2:
            return candidates
        best = max(map(fit, candidates))
        return [path for path in candidates if fit(path) == best]


def group_by_stem(paths: Iterable[str]) -> dict[str, list[str]]:
    groups = defaultdict(list)
    for path in paths:
        groups[spelling(stem(path))].append(path)
    return groups


def _shared(first: list[str], second: list[str]) -> int:
    """The length of the common start."""
    return len(list(takewhile(bool, map(str.__eq__, first, second))))
