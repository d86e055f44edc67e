"""The convolutional blocks."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional


class _Concatenate(torch.autograd.Function):
    """`torch.cat` hands back strided views as gradients, on which the CPU's SiLU runs eight times slower."""

    @staticmethod
    def forward(ctx: Any, *maps: Tensor) -> Tensor:
        ctx.widths = [x.shape[1] for x in maps]
        return torch.cat(maps, 1)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, ...]:
        return tuple(part.contiguous(memory_format=torch.channels_last) for part in gradients[0].split(ctx.widths, 1))


def concatenate(maps: Sequence[Tensor]) -> Tensor:
    """Join the channels."""
    return _Concatenate.apply(*maps) if maps[0].requires_grad and maps[0].is_cpu else torch.cat(list(maps), 1)


class Conv(nn.Module):
    """Convolution, batch norm and SiLU, or ReLU where `is_relu` is set."""

    is_relu = False

    def __init__(self, inputs: int, outputs: int, kernel: int = 1, stride: int = 1, groups: int = 1) -> None:
        super().__init__()
        self.conv = nn.Conv2d(inputs, outputs, kernel, stride, (kernel - 1) // 2, groups=groups, bias=False)
        self.norm: nn.Module = nn.BatchNorm2d(outputs, eps=1e-3, momentum=0.03)

    def forward(self, x: Tensor) -> Tensor:
        x = self.norm(self.conv(x))
        return x.relu_() if self.is_relu else functional.silu(x, inplace=not torch.is_grad_enabled())

    def fold(self) -> None:
        """Move the batch norm into the convolution, for inference."""
        if isinstance(self.norm, nn.BatchNorm2d):
            self.conv, self.norm = nn.utils.fuse_conv_bn_eval(self.conv, self.norm), nn.Identity()


class GSConv(nn.Module):
    """A dense convolution to half the width, interleaved with a depthwise one of its result."""

    def __init__(self, inputs: int, outputs: int, kernel: int = 1, stride: int = 1) -> None:
        super().__init__()
        half = outputs // 2
        self.dense = Conv(inputs, half, kernel, stride)
        self.depthwise = Conv(half, half, 5, groups=half)

    def forward(self, x: Tensor) -> Tensor:
        dense = self.dense(x)
        # Interleaving in the last axis keeps the result channels-last.
        pair = dense.permute(0, 2, 3, 1), self.depthwise(dense).permute(0, 2, 3, 1)
        return torch.stack(pair, -1).flatten(3).permute(0, 3, 1, 2)


class Bottleneck(nn.Module):
    def __init__(self, width: int, first_kernel: int, residual: bool) -> None:
        super().__init__()
        self.first, self.second, self.residual = Conv(width, width, first_kernel), Conv(width, width, 3), residual

    def forward(self, x: Tensor) -> Tensor:
        y = self.second(self.first(x))
        return x + y if self.residual else y


class C2f(nn.Module):
    """YOLOv8's stage: the output of every bottleneck reaches the last convolution."""

    def __init__(self, inputs: int, outputs: int, repeats: int, residual: bool) -> None:
        super().__init__()
        half = outputs // 2
        # Two convolutions equal one that is split afterwards, and spare the strided copies.
        self.bypass, self.enter = Conv(inputs, half), Conv(inputs, half)
        self.steps = nn.ModuleList(Bottleneck(half, 3, residual) for _ in range(repeats))
        self.leave = Conv((2 + repeats) * half, outputs)

    def forward(self, x: Tensor) -> Tensor:
        parts = [self.bypass(x), self.enter(x)]
        for step in self.steps:
            parts.append(step(parts[-1]))
        return self.leave(concatenate(parts))


class C3(nn.Module):
    """YOLOv5's stage: half the width bypasses the bottlenecks."""

    def __init__(self, inputs: int, outputs: int, repeats: int, residual: bool) -> None:
        super().__init__()
        half = outputs // 2
        self.bypass, self.enter = Conv(inputs, half), Conv(inputs, half)
        self.steps = nn.Sequential(*(Bottleneck(half, 1, residual) for _ in range(repeats)))
        self.leave = Conv(2 * half, outputs)

    def forward(self, x: Tensor) -> Tensor:
        return self.leave(concatenate([self.steps(self.enter(x)), self.bypass(x)]))


class Plain(nn.Sequential):
    """The edge model's stage. It has no splits or joins, which cost memory traffic and INT8 conversions."""

    def __init__(self, inputs: int, outputs: int, repeats: int, residual: bool) -> None:
        steps = [Bottleneck(outputs, 3, True) if residual else Conv(outputs, outputs, 3) for _ in range(repeats)]
        super().__init__(*([Conv(inputs, outputs)] if inputs != outputs else []), *steps)


def pyramid(x: Tensor) -> Tensor:
    """A map joined with its 5, 9 and 13 px maxima."""
    pools = [x]
    for _ in range(3):
        pools.append(functional.max_pool2d(pools[-1], 5, 1, 2))
    return concatenate(pools)


class SPPF(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.enter, self.leave = Conv(width, width // 2), Conv(width // 2 * 4, width)

    def forward(self, x: Tensor) -> Tensor:
        return self.leave(pyramid(self.enter(x)))


class SPPFCSPC(nn.Module):
    """Pyramid pooling between convolutions, beside a bypass."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.before = nn.Sequential(Conv(width, width), Conv(width, width, 3), Conv(width, width))
        self.after = nn.Sequential(Conv(4 * width, width), Conv(width, width, 3))
        self.bypass, self.merge = Conv(width, width), Conv(2 * width, width)

    def forward(self, x: Tensor) -> Tensor:
        return self.merge(concatenate([self.after(pyramid(self.before(x))), self.bypass(x)]))


class Join(nn.Module):
    """Concatenation; with `weighted`, BiFPN's learnt share for each input."""

    def __init__(self, count: int, weighted: bool) -> None:
        super().__init__()
        self.shares = nn.Parameter(torch.ones(count)) if weighted else None

    def forward(self, maps: Sequence[Tensor]) -> Tensor:
        if self.shares is not None:
            shares = self.shares.relu()
            shares = shares / (shares.sum() + 1e-4)
            maps = [x * shares[index] for index, x in enumerate(maps)]
        return concatenate(maps)
