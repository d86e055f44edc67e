"""`firesmoke audit`."""

import sys
from collections.abc import Sequence

from firesmoke import engine
from firesmoke.cli import run_command
from firesmoke.config import AuditConfig
from firesmoke.errors import InputError, bullets
from firesmoke.reports.text import audit_text


def run(config: AuditConfig) -> Sequence[str]:
    findings, page = engine.audit(config)
    print(f"{audit_text(findings)}\nPage: {page}")
    if faults := findings["faults"]:
        raise InputError(bullets(f"The data has {len(faults):,} fault(s):", faults, most=len(faults)))
    return findings["unreadable"]


def main(arguments: Sequence[str] | None = None) -> int:
    return run_command("audit", AuditConfig, run, arguments)


if __name__ == "__main__":
    sys.exit(main())
