"""Choosing a device and its fastest safe precision."""

import torch
from torch import Tensor

from firesmoke.boxes import Array
from firesmoke.errors import InputError
from firesmoke.threads import core_count


def choose_device(name: str) -> torch.device:
    if name == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    try:
        device = torch.device(f"cuda:{name}" if name.isdecimal() else name)
    except RuntimeError:
        raise InputError(f"--device {name}: expected cpu, cuda, cuda:N or mps") from None
    present = {"cpu": 1, "cuda": torch.cuda.device_count(), "mps": torch.mps.device_count()}
    if (device.index or 0) >= present.get(device.type, 0):
        raise InputError(f"--device {name}: this machine, or this build of torch, has no such device")
    return device


def choose_dtype(device: torch.device, precision: str, training: bool) -> torch.dtype:
    if precision == "fp32":
        return torch.float32
    if device.type == "cuda":
        return torch.bfloat16 if training and torch.cuda.is_bf16_supported(including_emulation=False) else torch.float16
    native = any(torch.cpu.get_capabilities().get(feature) for feature in ("avx512_bf16", "amx_bf16"))
    return torch.bfloat16 if device.type == "cpu" and native else torch.float32


def autocast(device: torch.device, dtype: torch.dtype) -> torch.autocast:
    return torch.autocast(device.type, dtype, enabled=dtype != torch.float32)


def to_input(images: Array, device: torch.device, dtype: torch.dtype) -> Tensor:
    """(B, H, W, 3) bytes as a network's input, which is then already channels-last."""
    return torch.from_numpy(images).to(device, non_blocking=True).permute(0, 3, 1, 2).to(dtype).div_(255)


def keep_to_available_cores() -> None:
    """torch counts the machine's cores, where a container may be allowed only a few."""
    if torch.get_num_threads() > core_count():
        torch.set_num_threads(core_count())
