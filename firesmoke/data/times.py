"""When a picture was taken."""

import os
import re
from contextlib import suppress
from datetime import datetime, tzinfo

from firesmoke.data.frames import read_metadata

_STAMP = re.compile(
    r"""(?<!\d) ((?:19|20)\d\d) [-_.:/]? (\d\d) [-_.:/]? (\d\d) (?:[-_ T]|[ ]at[ ])?
    (\d\d|\d(?=:)) [-_.:h]? (\d\d)
    (?: [-_.:m]? (\d\d) (?: [.,]? ((?<=[.,])\d+ | \d{3}|\d{6}) )? )?
    (Z(?![a-z]) | [+-]\d\d:\d\d | \+\d{4} | -(?<=T\d{6}-)\d\d[03]0)? (?!\d)  # else -0100 is more likely a counter
    """,
    re.VERBOSE,
)
_UNIX = re.compile(r"(?<![^\W_])(1\d{9})(\d{3})?(?![^\W_])")


def parse_time(text: str, zone: tzinfo | None = None) -> float | None:
    """The first date and time in a text, in seconds since 1970. Without an offset it is in `zone`, or local."""
    for match in _STAMP.finditer(text):
        year, month, day, hour, minute, second, fraction, offset = match.groups("")
        with suppress(ValueError):
            time = datetime.fromisoformat(f"{year}-{month}-{day}T{hour:0>2}:{minute}:{second:0>2}.{fraction}0{offset}")
            return (time if offset else time.replace(tzinfo=zone)).timestamp()
    unix = _UNIX.search(text)
    return float(f"{unix[1]}.{unix[2] or 0}") if unix else None


def name_before_time(path: str) -> str:
    """`north_20190925T194002.jpg` gives `north_`, which tells cameras apart that share a folder."""
    name = os.path.basename(path)
    match = _STAMP.search(name) or _UNIX.search(name)
    return name[: match.start()] if match else ""


def time_of_image(picture: str | bytes, zone: tzinfo | None = None) -> float | None:
    """From the file's name, or else its EXIF."""
    if isinstance(picture, str) and (named := parse_time(os.path.basename(picture), zone)) is not None:
        return named
    tags = read_metadata(picture)
    fraction = str(tags.get("SubsecTimeOriginal", "")).strip("\0 ").ljust(3, "0")[:3]
    return parse_time(f"{tags.get('DateTimeOriginal')}.{fraction}{tags.get('OffsetTimeOriginal', '')}", zone)


def iso_time(seconds: float, zone: tzinfo | None = None) -> str:
    time = datetime.fromtimestamp(round(seconds, 3), zone).astimezone(zone)
    return time.isoformat(timespec="milliseconds" if time.microsecond else "seconds")
