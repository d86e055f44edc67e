"""Researchers' own parts, known by name so that no file has to hold code."""

import importlib
import sys
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, TypeVar

from firesmoke.errors import InputError
from firesmoke.optional import keep_libraries_offline

Factory = Callable[..., Any]
_F = TypeVar("_F", bound=Factory)

_registered: dict[str, dict[str, Factory]] = {"block": {}, "backbone": {}, "box_loss": {}, "augmentation": {}}


def register(kind: str, name: str) -> Callable[[_F], _F]:
    """A decorator that makes a block, backbone, box_loss or augmentation usable under `name`."""
    if kind not in _registered:
        raise InputError(f"cannot register a {kind!r}; the kinds are {', '.join(_registered)}")

    def add(factory: _F) -> _F:
        _registered[kind][name] = factory
        return factory

    return add


def lookup(kind: str, name: str, built_in: Mapping[str, Factory]) -> Factory:
    if name in built_in and name in _registered[kind]:
        raise InputError(f"a plugin registered the {kind} {name!r}, which is built in; give it another name")
    known = {**built_in, **_registered[kind]}
    if name not in known:
        raise InputError(
            f"unknown {kind} {name!r} (known: {', '.join(known) or 'none'}); "
            "if a plugin registers it, pass --plugin MODULE or import that module first"
        )
    return known[name]


def load_plugins(plugins: Iterable[str]) -> None:
    """Import each module name or `.py` file, which registers its parts."""
    keep_libraries_offline()
    for plugin in plugins:
        is_file = plugin.endswith(".py")
        folder, module = (Path(plugin).parent, Path(plugin).stem) if is_file else (Path(), plugin)
        sys.path.insert(0, str(folder.resolve()))
        try:
            importlib.import_module(module)
        except ModuleNotFoundError as error:
            raise InputError(f"cannot import the plugin {plugin}: {error}") from None
