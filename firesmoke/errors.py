"""The errors that a command shows as one message, without a traceback."""

from collections.abc import Sequence


class InputError(Exception):
    """A user's mistake. The message names the file and the cause."""


class RunStoppedError(Exception):
    """A run ended early. The message says why and what is left on disk."""

    def __init__(self, message: str, exit_status: int = 1) -> None:
        super().__init__(message)
        self.exit_status = exit_status


def bullets(heading: str, lines: Sequence[str], most: int = 100) -> str:
    shown = [f"  {line}" for line in lines[:most]]
    if len(lines) > most:
        shown.append(f"  ... and {len(lines) - most} more")
    return "\n".join([heading, *shown])
