"""Where a job's results go."""

from collections.abc import Sequence
from pathlib import Path

from firesmoke.config import Location
from firesmoke.errors import InputError
from firesmoke.files import new_folder


def output_folder(out: Location | None, job: str, datasets: Sequence[Location] = ()) -> Path:
    """`out`, or a new `runs/<job>`: in the working directory, or beside the dataset if that lies within one."""
    if out:
        if (folder := Path(out)).exists() and not folder.is_dir():
            raise InputError(f"{folder}: --out must be a folder")
        folder.mkdir(parents=True, exist_ok=True)
        return folder
    around = [root.parent for path in datasets if Path.cwd().is_relative_to(root := Path(path).resolve())]
    return new_folder(min(around, default=Path()) / "runs" / job)
