"""Running a network with torch, as fast as the device allows."""

import threading
from functools import cache

import torch
from threadpoolctl import ThreadpoolController
from torch import Tensor, nn

from firesmoke.boxes import Array
from firesmoke.models.blocks import Conv
from firesmoke.models.devices import autocast, choose_dtype, keep_to_available_cores, to_input
from firesmoke.models.network import Network
from firesmoke.threads import is_worker


class _FusedConv(nn.Module):
    """A folded `Conv` as one oneDNN call on weights that are packed once. torch.compile emits the same operators."""

    def __init__(self, block: Conv, dtype: torch.dtype) -> None:
        super().__init__()
        conv, activation = block.conv, "relu" if block.is_relu else "swish"
        assert conv.bias is not None
        geometry = list(conv.padding), list(conv.stride), list(conv.dilation), conv.groups
        weight = conv.weight.detach().to(dtype)
        packed = torch.ops.mkldnn._reorder_convolution_weight(weight, *geometry, [1, conv.in_channels, 32, 32])
        self.dtype = dtype
        self.arguments: tuple[object, ...] = (packed, conv.bias.detach().to(dtype), *geometry, activation, [], "")

    def forward(self, x: Tensor) -> Tensor:
        return torch.ops.mkldnn._convolution_pointwise.default(x.to(self.dtype), *self.arguments)


def _fuse(module: nn.Module, dtype: torch.dtype) -> None:
    for name, child in module.named_children():
        if type(child) is Conv:
            module.add_module(name, _FusedConv(child, dtype))
        elif type(child) in (nn.Linear, nn.Conv2d):
            child.to(dtype)  # which autocast would otherwise do at each call
        else:
            _fuse(child, dtype)


@cache
def _openmp() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="openmp")


class TorchRuntime:
    def __init__(self, network: Network, device: torch.device, precision: str = "auto") -> None:
        """Takes the network over: it is folded in place."""
        self.device, self.dtype = device, choose_dtype(device, precision, training=False)
        self.network = network.fold().requires_grad_(False).to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.batch_size = 1 if device.type == "cpu" else 8
        self._one_at_a_time = threading.Lock()
        if device.type == "cpu":
            keep_to_available_cores()
            if torch.backends.mkldnn.is_available() and torch.cpu.get_capabilities().get("avx2"):
                _fuse(self.network, self.dtype)

    def __call__(self, images: Array, floor: float = 0) -> tuple[Array, Array]:
        if self.device.type != "cpu":
            with self._one_at_a_time:
                return self._run(images, 0)  # skipping cells would cost a GPU more waiting than it saves
        if is_worker() and torch.get_num_threads() > 1:
            _openmp().limit(limits=1)  # unlike torch.set_num_threads, this touches no other thread
        return self._run(images, floor)

    @torch.inference_mode()
    def _run(self, images: Array, floor: float) -> tuple[Array, Array]:
        with autocast(self.device, self.dtype):
            features = self.network.features(to_input(images, self.device, self.dtype))
            boxes, scores = self.network.head.detect(features, floor)
        return boxes.cpu().numpy(), scores.cpu().numpy()
