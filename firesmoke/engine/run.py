"""A training run's folder: claiming a new one, or opening one to resume."""

import dataclasses
import os
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from firesmoke.config import STARTER, TrainConfig, flag
from firesmoke.engine.outputs import output_folder
from firesmoke.errors import InputError, RunStoppedError
from firesmoke.files import is_unused, read_yaml, write_file

_FREE_ON_RESUME = ("resume", "device", "checkpoint_seconds", "tensorboard")


@dataclass
class Run:
    folder: Path
    metrics: dict[str, Any] = field(default_factory=dict)  # of `best`, on validation
    unreadable: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.best, self.last = self.folder / "best.safetensors", self.folder / "last.safetensors"
        self.checkpoint, self.config = self.folder / "checkpoint.safetensors", self.folder / "config.yaml"
        self.report = self.folder / "report.html"


def train(config: TrainConfig) -> Run:
    started, is_first = time.monotonic(), os.environ.get("RANK", "0") == "0"
    had_folder = bool(config.out and os.path.exists(config.out))
    if config.resume:
        run = Run(Path(config.resume))
        config = _resumed(config, run)
    else:
        run = _claim(config) if is_first else Run(Path(config.out or ""))

    try:
        from firesmoke.engine.trainer import run_training  # after the claim, so that even a kill now can be resumed

        run_training(config, run, started)
    except InputError:
        if is_first and not config.resume and not run.checkpoint.exists():
            run.config.unlink()  # the corrected command may use the same --out
            if not had_folder and not any(run.folder.iterdir()):
                run.folder.rmdir()
        raise
    except OSError as error:
        cause = f"{error.filename}: {error.strerror}" if error.filename else error
        raise RunStoppedError(f"{cause}. Once that is mended, carry on with --resume {run.folder}") from None
    return run


def _settings(config: TrainConfig) -> dict[str, Any]:
    """The config as plain data that holds from any working directory."""
    settings = {f.name: getattr(config, f.name) for f in dataclasses.fields(config) if f.name not in ("out", "resume")}
    settings["data"] = [path if path == "demo" else os.path.abspath(path) for path in config.data]
    settings["teacher"] = [path if path == STARTER else os.path.abspath(path) for path in config.teacher]
    for name, word in (("weights", STARTER), ("backbone_weights", "none")):
        settings[name] = os.path.abspath(settings[name]) if settings[name] not in (None, word) else settings[name]
    return {name: list(value) if isinstance(value, tuple) else value for name, value in settings.items()}


def _claim(config: TrainConfig) -> Run:
    if config.out and not is_unused(Path(config.out)):
        raise InputError(f"{config.out} is not empty; choose another --out, or carry on there with --resume")
    run = Run(output_folder(config.out, "train", config.data))
    write_file(run.config, yaml.safe_dump(_settings(config), sort_keys=False, allow_unicode=True))
    return run


def _migrated(settings: dict[str, Any]) -> dict[str, Any]:
    """A run of format version 1 finishes with the recipe that it began with."""
    if "weather" in settings:
        return {}
    is_default_model = not (settings.get("model") or settings.get("weights"))
    return {"weather": 0, "start_size": 1} | ({"model": "smoke-n"} if is_default_model else {})


def _resumed(asked: TrainConfig, run: Run) -> TrainConfig:
    if not run.config.is_file():
        raise InputError(f"{run.folder}: there is no run to resume here, as config.yaml is missing; start it again")
    free = {name: getattr(asked, name) for name in _FREE_ON_RESUME if name in asked.given}
    config = TrainConfig.from_yaml(run.config, **_migrated(read_yaml(run.config)) | free)
    stored = _settings(config) | {"out": os.path.abspath(run.folder)}
    wanted = _settings(asked) | {"out": os.path.abspath(asked.out or "")}
    if changed := [flag(name) for name in stored if name in asked.given and wanted[name] != stored[name]]:
        raise InputError(
            f"a resumed run keeps its settings, so {', '.join(changed)} cannot change; "
            f"to train on from its result, start a new run with --weights {run.last}"
        )
    return config
