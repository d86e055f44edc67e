"""`events.csv`: the sequences of a dataset, and when each one's fire began."""

import csv
import io
import os
from datetime import UTC, timedelta, timezone
from pathlib import Path
from typing import NamedTuple

from firesmoke.data.formats.layout import split_named
from firesmoke.data.times import parse_time
from firesmoke.errors import InputError, bullets
from firesmoke.files import read_text

OTHER_ZONE = timezone(timedelta(hours=1))  # a time that reads the same here and in UTC states its offset


class Event(NamedTuple):
    folder: str
    ignition: float | None  # None for a sequence without fire
    has_offset: bool
    where: str


def find_events(source: Path | str) -> Path | None:
    """In the dataset's folder, also where `source` names a file in it or one split."""
    path = Path(os.path.abspath(source))
    folder = path if path.is_dir() else path.parent
    candidates = [folder, *([folder.parent] if split_named(folder.name) or folder.name == "annotations" else [])]
    return next((file for own in candidates if (file := own / "events.csv").is_file()), None)


def read_events(path: Path) -> list[Event]:
    """Times without an offset are read as UTC, like the frames' own."""
    text = read_text(path)
    first_line = text.lstrip().partition("\n")[0]
    reader = csv.reader(
        io.StringIO(text, newline=None), delimiter=max(",;\t", key=first_line.count), skipinitialspace=True
    )
    try:
        rows = [(reader.line_num, [cell.strip() for cell in row]) for row in reader if "".join(row).strip()]
    except csv.Error as error:
        raise InputError(f"{path}:{reader.line_num}: {error}") from None
    header = [name.lower() for name in rows[0][1]] if rows else []
    if header.count("sequence") != 1 or header.count("ignition") != 1:
        raise InputError(f"{path}:1: expected the columns sequence and ignition")

    events, faults = dict[str, Event](), []
    for line, row in rows[1:]:
        cells, where = dict(zip(header, row, strict=False)), f"{path}:{line}"
        name, written = cells.get("sequence", ""), cells.get("ignition", "")
        folder = os.path.normpath(path.parent / name.replace("\\", "/"))
        ignition = parse_time(written, UTC)
        if not name or not os.path.isdir(folder):
            faults.append(f"{where}: there is no folder {name!r}")
        elif folder in events:
            faults.append(f"{where}: {name} is listed twice")
        elif written and (ignition is None or written.upper().endswith("M")):
            faults.append(f"{where}: write the time {written!r:.40} like 2019-06-10T13:20:46")
        else:
            events[folder] = Event(folder, ignition, ignition == parse_time(written, OTHER_ZONE), where)
    if faults:
        raise InputError(bullets("The events have faults:", faults))
    return list(events.values())
