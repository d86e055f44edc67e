"""Where a job's results go."""

from collections.abc import Sequence
from pathlib import Path

from firesmoke.config import Location
from firesmoke.errors import InputError
from firesmoke.files import OUTPUT_MARK, new_folder, write_file


def output_folder(out: Location | None, job: str, inputs: Sequence[Location]) -> Path:
    """`out`, or a new `runs/<job>`. If it lies among the inputs, it is marked so that no later job reads it."""
    folder = Path(out).expanduser() if out else new_folder(Path("runs", job))
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder}: --out must be a folder")
    sources = [Path(source).expanduser().resolve() for source in inputs]
    if folder.resolve() in sources:
        raise InputError(f"{folder}: --out cannot be the folder that is being read")
    folder.mkdir(parents=True, exist_ok=True)
    if not any(folder.iterdir()) and any(map(folder.resolve().is_relative_to, sources)):
        write_file(folder / OUTPUT_MARK, "")
    return folder
