"""`firesmoke evaluate`."""

import sys
from collections.abc import Sequence
from pathlib import Path

from firesmoke import engine
from firesmoke.cli import run_command
from firesmoke.config import EvaluateConfig
from firesmoke.reports.text import metrics_text


def run(config: EvaluateConfig) -> Sequence[str]:
    metrics = engine.evaluate(config)
    print(metrics_text(metrics))
    if config.out:
        print(f"Report: {Path(config.out, 'report.html')}")
    return metrics["unreadable"]


def main(arguments: Sequence[str] | None = None) -> int:
    return run_command("evaluate", EvaluateConfig, run, arguments)


if __name__ == "__main__":
    sys.exit(main())
