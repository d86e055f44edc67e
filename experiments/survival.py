"""Kill one training run at many random moments, and compare its weights with an unbroken run's."""

import argparse
import random
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

TRAIN = [sys.executable, "-m", "firesmoke.train"]
SETTINGS = "--data demo --image-size 64 --epochs 16 --batch-size 8 --accumulate 2 --device cpu --checkpoint-seconds 0"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=20)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    rng = random.Random(options.seed)
    with tempfile.TemporaryDirectory() as scratch:
        whole, broken = Path(scratch, "whole"), Path(scratch, "broken")
        subprocess.run([*TRAIN, *SETTINGS.split(), "--out", whole], check=True, capture_output=True)
        checkpoint, arguments = broken / "checkpoint.safetensors", [*SETTINGS.split(), "--out", broken]
        for kill in range(options.kills):
            started = time.time()
            with subprocess.Popen([*TRAIN, *arguments], stderr=subprocess.DEVNULL) as process:
                # The first kills land during start-up, and the others within a second of a new checkpoint.
                awaited = broken / "config.yaml" if kill < 2 else checkpoint
                while not (awaited.exists() and (kill < 2 or awaited.stat().st_mtime > started)):
                    assert process.poll() is None, "the run ended early"
                    time.sleep(0.01)
                time.sleep(rng.uniform(0, 1))
                process.send_signal(number := rng.choice([signal.SIGKILL] * 4 + [signal.SIGTERM, signal.SIGINT]))
            in_save = any(path.stat().st_mtime > started for path in broken.glob(".*.partial"))
            print(
                f"{number.name}: checkpoint {checkpoint.exists()}, during a save {in_save}, status {process.returncode}"
            )
            arguments = ["--resume", broken]
        subprocess.run([*TRAIN, *arguments], check=True, capture_output=True)
        same = all(
            (whole / name).read_bytes() == (broken / name).read_bytes()
            for name in ("best.safetensors", "last.safetensors")
        )
    print("identical" if same else "DIFFERENT")
    sys.exit(not same)


if __name__ == "__main__":
    main()
