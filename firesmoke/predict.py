"""`firesmoke predict`."""

import sys
from collections.abc import Sequence

from firesmoke import engine
from firesmoke.cli import run_command
from firesmoke.config import PredictConfig


def run(config: PredictConfig) -> Sequence[str]:
    result = engine.predict(config)
    boxes = "".join(f"; {count:,} {name}" for name, count in result.boxes.items())
    print(f"Detections in {result.flagged:,} of {result.images:,} images, at threshold {result.threshold:.3f}{boxes}.")
    print(f"Results: {result.folder}\nFinds:   {result.folder / 'finds.html'}")
    return result.unreadable


def main(arguments: Sequence[str] | None = None) -> int:
    return run_command("predict", PredictConfig, run, arguments)


if __name__ == "__main__":
    sys.exit(main())
