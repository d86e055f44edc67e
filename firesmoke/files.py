"""Reading users' files within limits, and writing ours atomically."""

import csv
import io
import json
import logging
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import yaml

from firesmoke.errors import InputError

log = logging.getLogger(__name__)

MAX_TEXT_BYTES = 10**9
PARTIAL_SUFFIX = ".partial"
OUTPUT_MARK = ".firesmoke-output"  # keeps a folder of drawn images from being read as input


def read_bytes(path: str | Path) -> bytes:
    try:
        with open(path, "rb") as file:
            if os.fstat(file.fileno()).st_size > MAX_TEXT_BYTES:
                raise InputError(f"{path}: the file is over the limit of 1 GB")
            return file.read()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None


def read_text(path: str | Path) -> str:
    data = read_bytes(path)
    try:
        return data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}:{line}: not Unicode text; save the file as UTF-8") from None


def read_json(path: str | Path) -> Any:
    try:
        return json.loads(read_text(path))
    except json.JSONDecodeError as error:
        raise InputError(f"{path}:{error.lineno}: broken JSON: {error.msg} (column {error.colno})") from None
    except (RecursionError, ValueError) as error:
        raise InputError(f"{path}: broken JSON: {error}") from None


class _PlainLoader(yaml.BaseLoader):
    """Leaves scalars as text, so that a class called `no` or a folder called `007` survives."""

    def compose_node(self, parent: Any, index: Any) -> Any:
        if self.check_event(yaml.AliasEvent):
            raise yaml.MarkedYAMLError(problem="aliases are refused; write the value out", problem_mark=self.get_mark())
        return super().compose_node(parent, index)

    def construct_scalar(self, node: Any) -> Any:
        return None if node.style is None and node.value in ("", "~", "null") else node.value

    def construct_mapping(self, node: Any, deep: bool = False) -> Any:
        mapping = super().construct_mapping(node, deep)
        if len(mapping) < len(node.value):
            raise yaml.MarkedYAMLError(problem="a key appears twice", problem_mark=node.start_mark)
        return mapping


def read_yaml(path: str | Path) -> dict[str, Any]:
    """A YAML mapping whose scalars are text or None."""
    try:
        content = yaml.load(read_text(path).replace(":\xa0", ": ").expandtabs(4), _PlainLoader)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise InputError(f"{path}:{line}: broken YAML: {error.problem}") from None
    except (yaml.YAMLError, RecursionError, ValueError) as error:
        raise InputError(f"{path}: broken YAML: {error}") from None
    if not isinstance(content, dict | None):
        raise InputError(f"{path}:1: expected `key: value` lines")
    return {str(key): value for key, value in (content or {}).items()}


def walk(folder: str | Path) -> Iterator[str]:
    """Every file below a folder in name order, following links, without what operating systems leave around."""
    for parent, folders, names in os.walk(
        folder, onerror=lambda error: log.warning("Skipped: %s", error), followlinks=True
    ):
        if OUTPUT_MARK in names and parent != os.fspath(folder):
            folders[:], names = [], []
        folders[:] = sorted(name for name in folders if _is_content(name) and not _loops(parent, name))
        yield from (os.path.join(parent, name) for name in sorted(names) if _is_content(name))


def _is_content(name: str) -> bool:
    return not name.startswith(".") and name not in ("__MACOSX", "$RECYCLE.BIN", "@eaDir")


def _loops(parent: str, name: str) -> bool:
    child = Path(parent, name)
    return child.is_symlink() and any(above.resolve().is_relative_to(child.resolve()) for above in child.parents)


@contextmanager
def replacing(path: Path, durable: bool = True) -> Iterator[io.BufferedWriter]:
    """A file that takes the place of `path` only once it is complete; `durable` also outlasts a power cut."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}{PARTIAL_SUFFIX}")
    try:
        with open(partial, "wb") as file:
            yield file
            if durable:
                file.flush()
                os.fsync(file.fileno())
        os.replace(partial, path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, error.filename or str(path)) from None
    finally:
        partial.unlink(missing_ok=True)


def write_file(path: Path, content: bytes | str, durable: bool = True) -> None:
    with replacing(path, durable) as file:
        file.write(content.encode(errors="backslashreplace") if isinstance(content, str) else content)


def write_json(path: Path, content: object, indent: int | None = 2) -> None:
    write_file(path, json.dumps(content, indent=indent, allow_nan=False) + "\n")


def write_csv(path: Path, rows: Sequence[Mapping[str, float | None]]) -> None:
    text = io.StringIO()
    writer = csv.DictWriter(text, list(dict.fromkeys(key for row in rows for key in row)))
    writer.writeheader()
    writer.writerows(rows)
    write_file(path, text.getvalue())


def safe_name(name: str) -> str:
    """One path component that every operating system accepts and that cannot leave its folder."""
    name = re.sub(r'[<>:"/\\|?*\x00-\x1f]', "_", name).strip(". ") or "_"
    name = name.encode(errors="replace")[-200:].decode(errors="ignore").replace("?", "_")
    return f"_{name}" if re.match(r"(con|prn|aux|nul|com\d|lpt\d)(\.|$)", name, re.IGNORECASE) else name


def is_unused(folder: Path) -> bool:
    """Whether a folder is absent or empty, apart from what an interrupted write left."""
    if not folder.is_dir():
        return not folder.exists()
    return all(entry.name.endswith(PARTIAL_SUFFIX) for entry in folder.iterdir())


def new_folder(stem: Path) -> Path:
    """Create the first free one of `stem`, `stem-2`, `stem-3` and so on."""
    stem.parent.mkdir(parents=True, exist_ok=True)
    number = 1
    while True:
        folder = stem if number == 1 else stem.with_name(f"{stem.name}-{number}")
        try:
            folder.mkdir()
            return folder
        except FileExistsError:
            number += 1
