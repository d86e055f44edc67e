"""What both sides' workers share. A worker runs one job in a fresh process and prints its result as JSON."""

import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

THRESHOLD = 0.25


def timed(work: Callable[[], Any]) -> tuple[float, Any]:
    started = time.perf_counter()
    result = work()
    return time.perf_counter() - started, result


def one_by_one(count_boxes: Callable[[str], int], paths: Sequence[str]) -> dict[str, float]:
    """The median time from file to boxes, after a warm-up."""
    for path in paths[:10]:
        count_boxes(path)
    seconds, boxes = zip(*(timed(lambda path=path: count_boxes(path)) for path in paths), strict=True)
    return {"seconds": statistics.median(seconds), "boxes": sum(boxes)}


def run_worker(python: Path | str, worker: str, job: str, arguments: dict[str, Any], work: Path) -> dict[str, Any]:
    command = [python, Path(__file__).with_name(f"{worker}.py"), job, json.dumps(arguments, default=str)]
    environment = os.environ | {"YOLO_CONFIG_DIR": str(work)}
    whole, done = timed(
        lambda: subprocess.run(command, capture_output=True, text=True, env=environment, cwd=work, check=False)
    )
    if done.returncode:
        sys.exit(done.stdout[-2000:] + done.stderr)
    return json.loads(done.stdout.splitlines()[-1]) | {"process": whole}


def serve(jobs: dict[str, Any]) -> None:
    result = jobs[sys.argv[1]](**json.loads(sys.argv[2])) or {}
    # Unlike getrusage's peak, this one does not start from the parent's.
    peak = Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]
    print("\n" + json.dumps(result | {"MB": int(peak) // 1024}))
