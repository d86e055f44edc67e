import json
import os
import runpy
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from firesmoke.engine import EvaluateConfig, evaluate

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="names Linux's loopback interface")


def torchrun(*arguments):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    launcher = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--nproc-per-node=2",
        "--master-addr=127.0.0.1",
        f"--master-port={port}",
    ]
    done = subprocess.run(
        [*launcher, *map(str, arguments)],
        env=os.environ | {"GLOO_SOCKET_IFNAME": "lo"},
        capture_output=True,
        text=True,
        timeout=200,
        check=False,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_gradients_equal_one_process(monkeypatch):
    script = str(Path(__file__).with_name("two_ranks.py"))
    torchrun(script, "two")
    monkeypatch.setattr(sys, "argv", [script, "one"])
    runpy.run_path(script)
    for rank in (0, 1):
        torch.testing.assert_close(torch.load(f"two-{rank}.pt"), torch.load("one-0.pt"), rtol=1e-3, atol=1e-5)


def test_scores_equal_one_process(smoke_run, few_scenes):
    options = "--epochs 2 --batch-size 2 --accumulate 2 --lr 1e-4 --mosaic 0 --device cpu --precision fp32 --out run"
    printed = torchrun("-m", "firesmoke.train", "--data", few_scenes, "--weights", smoke_run.best, *options.split())
    shared = json.loads(Path("run/metrics.json").read_text())
    alone = evaluate(EvaluateConfig(data=few_scenes, weights="run/best.safetensors", device="cpu", precision="fp32"))
    assert printed.count("Weights:") == 1 and shared["AP50"] > 0.2
    for key in ("images", "objects", "hits", "false_detections", "AP", "AP50", "threshold"):
        assert shared[key] == pytest.approx(alone[key], abs=1e-5)
