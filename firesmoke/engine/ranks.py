"""The processes of a run: one, or several under `torchrun`."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar

import torch
from torch import distributed, nn

from firesmoke.models.devices import choose_device

_T = TypeVar("_T")


@dataclass(frozen=True)
class Ranks:
    device: torch.device
    rank: int = 0
    count: int = 1
    messages: Any = None  # a gloo group, so that agreeing on a step never waits for a GPU

    @property
    def is_first(self) -> bool:
        return self.rank == 0

    def gather(self, value: _T) -> list[_T]:
        """Every rank's value, on every rank."""
        values = [value] * self.count
        if self.count > 1:
            distributed.all_gather_object(values, value, self.messages)
        return values

    def share(self, module: nn.Module) -> None:
        """Give every rank the first one's buffers: each saw other images, so their batch norms differ."""
        if self.count > 1:
            for buffer in module.buffers():
                distributed.broadcast(buffer, 0)

    def wrap(self, network: nn.Module) -> nn.Module:
        return nn.parallel.DistributedDataParallel(network) if self.count > 1 else network


@contextmanager
def joined(device_name: str) -> Iterator[Ranks]:
    device = choose_device(device_name)
    if int(os.environ.get("WORLD_SIZE", 1)) == 1:
        yield Ranks(device)
        return
    if device.type == "cuda":
        device = choose_device(f"cuda:{os.environ['LOCAL_RANK']}") if device.index is None else device
        torch.cuda.set_device(device)
    distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")
    try:
        yield Ranks(device, distributed.get_rank(), distributed.get_world_size(), distributed.new_group(backend="gloo"))
    finally:
        distributed.destroy_process_group()
