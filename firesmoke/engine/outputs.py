"""Where a job's results go."""

from collections.abc import Sequence
from pathlib import Path

from firesmoke.config import Location
from firesmoke.errors import InputError
from firesmoke.files import new_folder


def output_folder(out: Location | None, job: str, inputs: Sequence[Location]) -> Path:
    """`out`, or a new `runs/<job>`."""
    folder = Path(out).expanduser() if out else new_folder(Path("runs", job))
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder}: --out must be a folder")
    if folder.resolve() in (Path(source).expanduser().resolve() for source in inputs):
        raise InputError(f"{folder}: --out cannot be the folder that is being read")
    folder.mkdir(parents=True, exist_ok=True)
    return folder
