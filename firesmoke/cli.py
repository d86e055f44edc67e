"""Flags from configs, and the one place where errors become messages and exit statuses."""

import argparse
import dataclasses
import importlib
import logging
import os
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Literal, NoReturn, TypeVar, get_args, get_origin

from firesmoke.addresses import redacted
from firesmoke.config import Config, flag, takes_several
from firesmoke.errors import InputError, RunStoppedError, bullets
from firesmoke.registry import load_plugins

COMMANDS = ("train", "evaluate", "predict", "audit", "export", "watch")
_C = TypeVar("_C", bound=Config)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        super().error(redacted(message))


def _add_argument(parser: argparse.ArgumentParser, field: dataclasses.Field[Any]) -> None:
    kinds, help = (field.type, *get_args(field.type)), field.metadata["help"]
    if field.default not in (None, (), "", False) or type(field.default) is int:
        help += f" (default: {field.default[0] if isinstance(field.default, tuple) else field.default})"
    if field.metadata.get("positional"):
        parser.add_argument(field.name, nargs="*" if takes_several(field) else None, help=help)
    elif bool in kinds:
        parser.add_argument(flag(field.name), action=argparse.BooleanOptionalAction, help=help)
    elif takes_several(field):
        parser.add_argument(flag(field.name), nargs="+", action="extend", metavar="X", help=help)
    else:
        choices = next((get_args(kind) for kind in kinds if get_origin(kind) is Literal), None)
        parser.add_argument(flag(field.name), choices=choices, metavar=None if choices else "X", help=help)


def parse(name: str, config_type: type[_C], arguments: Sequence[str] | None) -> _C:
    parser = _Parser(
        f"firesmoke {name}",
        "%(prog)s [options]",
        config_type.__doc__,
        argument_default=argparse.SUPPRESS,
        allow_abbrev=False,
    )
    # A command's own options come before those that it shares.
    for field in sorted(dataclasses.fields(config_type), key=lambda f: f.name not in config_type.__annotations__):
        if not field.metadata.get("file_only"):
            _add_argument(parser, field)
    parser.add_argument("--config", type=Path, metavar="FILE", help="a YAML file of these settings; flags win")
    parser.add_argument("--plugin", nargs="+", action="extend", metavar="MODULE", help="import your own parts first")
    values = vars(parser.parse_args(arguments))
    file, plugins = values.pop("config", None), values.pop("plugin", ())
    config = config_type.from_yaml(file, **values) if file else config_type(**values)
    load_plugins(plugins)
    return config


def run_command(
    name: str, config_type: type[_C], run: Callable[[_C], Sequence[str]], arguments: Sequence[str] | None
) -> int:
    """Parse and run. `run` returns a message for each image that it could not read."""
    log = logging.getLogger("firesmoke")
    log.handlers, log.propagate = [logging.StreamHandler()], False
    log.setLevel(logging.INFO if os.environ.get("RANK", "0") == "0" else logging.ERROR)
    if reconfigure := getattr(sys.stdout, "reconfigure", None):
        reconfigure(errors="backslashreplace")  # a class name may not fit the console's code page
    try:
        if unreadable := run(parse(name, config_type, arguments)):
            raise RunStoppedError(
                bullets(f"{len(unreadable):,} file(s) could not be read:", unreadable, len(unreadable))
            )
    except InputError as error:
        message, status = str(error), 2
    except RunStoppedError as error:
        message, status = str(error), error.exit_status
    except OSError as error:
        message, status = f"{error.filename}: {error.strerror}" if error.filename else str(error), 1
    except ModuleNotFoundError as error:
        message, status = f"this needs {error.name}, which is not installed", 2
    except KeyboardInterrupt:
        message, status = "interrupted", 130
    else:
        return 0
    print(f"firesmoke {name}: {message}", file=sys.stderr)
    return status


def main(arguments: Sequence[str] | None = None) -> int:
    parser = _Parser("firesmoke", description="Find wildfire smoke and flame in images.")
    parser.add_argument("command", choices=COMMANDS, help="each has its own --help")
    arguments = sys.argv[1:] if arguments is None else arguments
    command = parser.parse_args(arguments[:1]).command
    return importlib.import_module(f"firesmoke.{command}").main(arguments[1:])
