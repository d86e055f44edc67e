"""What a person sees of a run while it goes: the progress bar, a line a validation, and TensorBoard."""

import logging
from collections.abc import Mapping
from pathlib import Path

from tqdm import tqdm

from firesmoke.optional import optional_library
from firesmoke.reports.text import figure

log = logging.getLogger(__name__)


class Monitor:
    def __init__(self, folder: Path, tensorboard: bool, is_first: bool) -> None:
        self.board = None
        if tensorboard and is_first:
            board = optional_library("torch.utils.tensorboard", "tensorboard")
            self.board = board.SummaryWriter(str(folder / "tensorboard"))
        self.bar = tqdm(
            total=1.0, bar_format="{percentage:3.0f}%|{bar}| {desc}", leave=False, disable=None if is_first else True
        )

    def show(self, progress: float, epoch: float, seconds_left: float) -> None:
        self.bar.set_description_str(
            f"epoch {int(epoch) + 1}, {tqdm.format_interval(seconds_left)} left", refresh=False
        )
        self.bar.update(progress - self.bar.n)

    def record(self, row: Mapping[str, float | None], batches: int, seconds_left: float) -> None:
        if self.board:
            for name, value in row.items():
                if value is not None:
                    self.board.add_scalar(name, value, batches)
        if "AP" in row or self.bar.disable:  # a log file has no bar to show that the run lives
            loss = sum(value or 0 for name, value in row.items() if name.startswith("loss_"))
            scores = "".join(f"  {name} {figure(row[name])}" for name in ("AP", "AP50", "recall") if name in row)
            with tqdm.external_write_mode():
                log.info(
                    "epoch %4g  loss %.3f  %s left%s", row["epoch"], loss, tqdm.format_interval(seconds_left), scores
                )

    def close(self) -> None:
        self.bar.close()
        if self.board:
            self.board.close()
