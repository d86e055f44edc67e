"""Choosing the feed for each source, and a name that holds no secret."""

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from firesmoke.addresses import is_address, shown
from firesmoke.config import CameraConfig
from firesmoke.data.feeds.feed import Feed
from firesmoke.data.feeds.network import NetworkFeed
from firesmoke.data.feeds.recorded import FolderFollow, FolderReplay, VideoFeed
from firesmoke.data.frames import is_image
from firesmoke.errors import InputError


def _default_name(source: str) -> str:
    return shown(source) if is_address(source) else Path(source).absolute().name


def open_feeds(cameras: Sequence[CameraConfig], read_size: int | None) -> list[Feed]:
    """Nothing is connected yet. Unnamed cameras that would share a name are numbered in order."""
    uses = Counter(camera.name for camera in cameras if camera.name)
    if twice := [name for name, count in uses.items() if count > 1]:
        raise InputError(f"two cameras are named {twice[0]!r}")
    feeds = []
    for camera in cameras:
        if not camera.name:
            uses[name := _default_name(str(camera.source))] += 1
            camera = replace(camera, name=name if uses[name] == 1 else f"{name} ({uses[name]})")
        feeds.append(_open(camera, read_size))
    return feeds


def _open(camera: CameraConfig, read_size: int | None) -> Feed:
    if is_address(str(camera.source)):
        return NetworkFeed(camera, read_size)
    camera = replace(camera, source=(path := os.path.expanduser(camera.source)))
    if os.path.isdir(path):
        return (FolderFollow if camera.follow else FolderReplay)(camera, read_size)
    if not os.path.isfile(path):
        # An address that lacks its scheme still has its password.
        raise InputError(f"{'a source' if set('@?') & set(path) else path}: there is no such file or folder")
    if is_image(path):
        raise InputError(f"{path}: one picture can never raise an alarm; give its folder, or use `predict`")
    return VideoFeed(camera, read_size)
