"""`firesmoke export`."""

import sys
from collections.abc import Sequence

from firesmoke import engine
from firesmoke.cli import run_command
from firesmoke.config import ExportConfig
from firesmoke.reports.text import export_text


def run(config: ExportConfig) -> Sequence[str]:
    check = engine.export(config)
    print(f"{export_text(check)}\nExport: {config.out}")
    return check["unreadable"]


def main(arguments: Sequence[str] | None = None) -> int:
    return run_command("export", ExportConfig, run, arguments)


if __name__ == "__main__":
    sys.exit(main())
