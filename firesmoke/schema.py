"""Checking plain data against a dataclass's annotations."""

from functools import cache
from typing import Any

from pydantic import TypeAdapter, ValidationError

from firesmoke.addresses import redacted
from firesmoke.errors import InputError


@cache
def _adapter(annotation: Any) -> TypeAdapter[Any]:
    return TypeAdapter(annotation)


def validated(annotation: Any, value: object, where: object) -> Any:
    """`value` as the annotated type, or an InputError that starts with `where`."""
    try:
        return _adapter(annotation).validate_python(value)
    except InputError as error:
        raise InputError(f"{where}: {error}") from None
    except ValidationError as error:
        first = error.errors()[0]
        key = "".join(f"{part}: " for part in first["loc"] if isinstance(part, str) and part.isidentifier())
        got = "" if first["type"] == "unexpected_keyword_argument" else f" (got {redacted(repr(first['input'])):.80})"
        raise InputError(f"{where}: {key}{first['msg']}{got}") from None
