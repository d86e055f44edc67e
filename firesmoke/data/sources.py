"""The images and videos that `predict` is pointed at, each with a name of its own for its drawn copy."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from firesmoke.data.frames import is_image, read_header
from firesmoke.data.synthetic import demo_folder
from firesmoke.data.video import is_video
from firesmoke.errors import InputError
from firesmoke.files import safe_name, walk

_UNSUPPORTED = (".heic", ".heif", ".dng")  # pictures all the same, so they are named as unreadable and not passed over


class Source(NamedTuple):
    path: str
    copy_name: str  # relative, with forward slashes


def find_sources(locations: Sequence[Path | str]) -> Iterator[Source]:
    """Copies keep their folders, and names that would still clash on some file system get a number."""
    uses: Counter[str] = Counter()
    for location in map(str, locations):
        for path, parts in _files_at(location, is_alone=len(locations) == 1):
            suffix = ".mp4" if is_video(path) else ".jpg"
            stem = "/".join(map(safe_name, parts)).removesuffix(suffix)
            while uses[key := (stem + suffix).casefold()]:
                uses[key] += 1
                stem += f"-{uses[key]}"
            uses[key] = 1
            yield Source(path, stem + suffix)


def _files_at(location: str, is_alone: bool) -> Iterator[tuple[str, list[str]]]:
    if location == "demo":
        location = str(demo_folder() / "val")
    if os.path.isfile(location):
        if is_alone and not is_video(location):
            read_header(location)  # with nothing else to process, a wrong file is a mistake and is refused at once
        yield location, [os.path.basename(location)]
        return
    if not os.path.isdir(location):
        raise InputError(f"{location}: there is no such file or folder")
    paths = [path for path in walk(location) if is_image(path) or is_video(path) or path.lower().endswith(_UNSUPPORTED)]
    if not paths:
        raise InputError(f"{location}: there are no images or videos in this folder")
    top = [] if is_alone else [os.path.basename(os.path.abspath(location))]
    yield from ((path, top + os.path.relpath(path, location).split(os.sep)) for path in paths)
