"""How time and peak memory grow with the job, on synthetic images."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image


def write_dataset(folder: Path, count: int) -> Path:
    """Small random pictures, each unlike the others, with three boxes."""
    rng = np.random.default_rng(0)
    for split in ("train", "val"):
        (folder / split).mkdir(parents=True)
    for index in range(count):
        path = folder / ("train" if index % 5 else "val") / f"{index}.jpg"
        Image.fromarray(rng.integers(0, 256, (24, 32, 3), np.uint8)).save(path)
        path.with_suffix(".txt").write_text("".join(f"{i % 2} 0.5 0.5 {rng.random():.4f} 0.4\n" for i in range(3)))
    (folder / "classes.txt").write_text("fire\nsmoke\n")
    return folder


def measure(title: str, *arguments: object) -> None:
    started = time.perf_counter()
    process = subprocess.Popen([sys.executable, *map(str, arguments)], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    print(f"{title:32}{time.perf_counter() - started:7.1f} s {usage.ru_maxrss // 1024:6} MB", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--weights", required=True)
    weights = parser.parse_args().weights
    read = "import sys; from firesmoke.data.reading import read_datasets; read_datasets(sys.argv[1:])"
    with tempfile.TemporaryDirectory() as scratch:
        out = Path(scratch, "out")
        for count in (20_000, 200_000):
            folder = write_dataset(Path(scratch, str(count)), count)
            measure(f"read {count:,}", "-c", read, folder)
            measure(f"audit {count:,}", "-m", "firesmoke.audit", folder, "--out", out)
        for count in (1_000, 10_000):
            folder = write_dataset(Path(scratch, str(count)), count)
            measure(f"predict {count:,}", "-m", "firesmoke.predict", folder, "--weights", weights, "--out", out)


if __name__ == "__main__":
    main()
