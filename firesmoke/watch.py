"""`firesmoke watch`."""

import sys
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from firesmoke import engine
from firesmoke.cli import run_command
from firesmoke.config import WatchConfig
from firesmoke.reports.text import event_text


def _show(event: dict[str, Any]) -> None:
    with suppress(OSError):  # a closed pipe or a full disk must not stop the watch
        print(event_text(event), flush=True)


def run(config: WatchConfig) -> Sequence[str]:
    result = engine.watch(config, _show)
    print(f"{result.events['alarm']:,} alarm(s) in {result.frames:,} frames.\nEvents: {result.folder / 'events.jsonl'}")
    return result.unreadable


def main(arguments: Sequence[str] | None = None) -> int:
    return run_command("watch", WatchConfig, run, arguments)


if __name__ == "__main__":
    sys.exit(main())
