"""Importing libraries that are extras, or that would go online by themselves."""

import importlib
import logging
import os
import sys
from types import ModuleType

from firesmoke.errors import InputError


def keep_libraries_offline() -> None:
    """Call before importing a library that would check for updates or send telemetry."""
    os.environ.setdefault("NO_ALBUMENTATIONS_UPDATE", "1")
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    # OpenVINO and NNCF fall back to a silent stub when this import fails; the user's consent file stays untouched.
    sys.modules.setdefault("openvino_telemetry", None)  # type: ignore[arg-type]


def optional_library(name: str, extra: str) -> ModuleType:
    keep_libraries_offline()
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        raise InputError(f"this needs {error.name}, which firesmoke's `{extra}` extra installs") from None


def http_library() -> ModuleType:
    for name in ("httpx", "httpcore"):  # they log whole addresses, which may hold secrets
        logging.getLogger(name).setLevel(logging.WARNING)
    return optional_library("httpx", "watch")
