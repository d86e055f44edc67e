import errno
import os
import random
import signal
import subprocess
import sys
import time

import pytest

from firesmoke.cli import main
from firesmoke.engine import TrainConfig, train
from firesmoke.errors import RunStoppedError
from tests.helpers import command, quick

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="sends POSIX signals")
OPTIONS = [f"--{o}" for o in ("image-size=64", "batch-size=4", "epochs=6", "checkpoint-seconds=0", "device=cpu")]


def weights_of(folder):
    return [(folder / f"{name}.safetensors").read_bytes() for name in ("best", "last")]


@pytest.fixture(scope="module")
def unbroken(few_scenes, tmp_path_factory):
    folder = tmp_path_factory.mktemp("unbroken")
    assert main(["train", "--data", str(few_scenes), *OPTIONS, "--out", str(folder)]) == 0
    return weights_of(folder)


def interrupt(arguments, is_time, number, delay=0):
    with subprocess.Popen(command("train", *arguments), stderr=subprocess.PIPE, text=True) as process:
        while not is_time():
            assert process.poll() is None, process.stderr.read()
            time.sleep(0.001)
        time.sleep(delay)
        process.send_signal(number)
        return process.communicate()[1], process.returncode


def saved_again(path):
    before = path.stat().st_mtime_ns if path.exists() else None
    return lambda: path.exists() and path.stat().st_mtime_ns != before


def test_killed_runs_resume_to_identical_weights(few_scenes, unbroken, tmp_path):
    checkpoint, resume = tmp_path / "checkpoint.safetensors", ["--resume", tmp_path]
    interrupt(["--data", few_scenes, *OPTIONS, "--out", tmp_path], (tmp_path / "config.yaml").exists, signal.SIGKILL)
    assert not checkpoint.exists()
    interrupt(resume, saved_again(checkpoint), signal.SIGKILL, delay=random.Random(0).uniform(0, 0.1))
    interrupt(resume, saved_again(tmp_path / ".checkpoint.safetensors.partial"), signal.SIGKILL)
    for number in (signal.SIGTERM, signal.SIGINT):
        message, status = interrupt(resume, saved_again(checkpoint), number)
        assert status == 128 + number and "carry on with --resume" in message and "Traceback" not in message
    train(TrainConfig(resume=tmp_path))
    assert weights_of(tmp_path) == unbroken
    assert len((tmp_path / "history.csv").read_text().splitlines()) == 7


@pytest.mark.parametrize("optimizer", ["muon", "sgd"])
def test_a_full_disk_loses_nothing(optimizer, few_scenes, tmp_path, monkeypatch):
    settings = {"model": "wsb-n", "epochs": 2, "checkpoint_seconds": 0, "optimizer": optimizer}
    expected, room = weights_of(train(quick([few_scenes], **settings)).folder), iter(range(6))

    def fill_up(_):
        if next(room, None) is None:
            raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(RunStoppedError, match=r"No space left.*--resume"):
        patch.setattr(os, "fsync", fill_up)
        train(quick([few_scenes], tmp_path, **settings))
    assert not list(tmp_path.glob(".*"))
    assert weights_of(train(TrainConfig(resume=tmp_path)).folder) == expected
