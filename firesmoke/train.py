"""`firesmoke train`."""

import sys
from collections.abc import Sequence

from firesmoke import engine
from firesmoke.cli import run_command
from firesmoke.config import TrainConfig
from firesmoke.reports.text import metrics_text


def run(config: TrainConfig) -> Sequence[str]:
    result = engine.train(config)
    if result.metrics:  # under torchrun, only the first process has them
        print(metrics_text(result.metrics))
        print(f"Weights: {result.best}\nReport:  {result.report}")
    return result.unreadable


def main(arguments: Sequence[str] | None = None) -> int:
    return run_command("train", TrainConfig, run, arguments)


if __name__ == "__main__":
    sys.exit(main())
