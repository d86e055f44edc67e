"""Attention blocks. Each keeps the shape of its input."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

HEAD_WIDTH = 32


class SE(nn.Module):
    """Squeeze and excitation: one gate a channel, from the channel means."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.squeeze = nn.Linear(width, width // 16, bias=False)
        self.excite = nn.Linear(width // 16, width, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        return x * self.excite(self.squeeze(x.mean((2, 3))).relu()).sigmoid()[..., None, None]


class SimAM(nn.Module):
    """Gates each value by how far it stands out from its channel, without parameters."""

    def __init__(self, regulariser: float = 1e-4) -> None:
        super().__init__()
        self.regulariser = regulariser

    def forward(self, x: Tensor) -> Tensor:
        exact = x.float()  # the sum of squares overflows fp16
        deviation = (exact - exact.mean((2, 3), keepdim=True)).square()
        others: Any = torch.sym_max(x.shape[2] * x.shape[3] - 1, 1)  # unlike max, it lets an export take any size
        variance = deviation.sum((2, 3), keepdim=True) / others
        return (exact * torch.sigmoid(deviation / (4 * (variance + self.regulariser)) + 0.5)).to(x.dtype)


def _depthwise(width: int, kernel: int) -> nn.Conv2d:
    return nn.Conv2d(width, width, kernel, padding=kernel // 2, groups=width)


class RoutingAttention(nn.Module):
    """Bi-level routing attention on (B, H, W, C): tokens attend to the regions that their own region picks."""

    def __init__(self, width: int, regions: int, picks: int) -> None:
        super().__init__()
        self.width, self.regions, self.picks = width, regions, min(picks, regions**2)
        self.qkv, self.project = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.local = _depthwise(width, 5)

    def forward(self, x: Tensor) -> Tensor:
        batch, height, breadth, _ = x.shape
        side, width = self.regions, self.width
        rows, columns = (height + side - 1) // side, (breadth + side - 1) // side
        qkv = self.qkv(functional.pad(x, (0, 0, 0, columns * side - breadth, 0, rows * side - height)))
        local = self.local(qkv[..., 2 * width :].contiguous().permute(0, 3, 1, 2)).permute(0, 2, 3, 1)

        tokens = qkv.reshape(batch, side, rows, side, columns, 3 * width).transpose(2, 3)
        tokens = tokens.reshape(batch, side * side, rows * columns, 3 * width)
        query, key_value = tokens.split([width, 2 * width], -1)
        picked = key_value.contiguous().flatten(0, 1).index_select(0, self._route(query, key_value[..., :width]))
        heads = width // HEAD_WIDTH
        key, value = picked.reshape(batch * side * side, -1, 2 * heads, HEAD_WIDTH).transpose(1, 2).split(heads, 1)
        query = query.reshape(batch * side * side, -1, heads, HEAD_WIDTH).transpose(1, 2)
        # Regions hold few tokens, and on those the fused kernels' backward pass is several times slower.
        shares = (query * width**-0.5 @ key.contiguous().transpose(2, 3)).float().softmax(-1)
        attended = shares.to(value.dtype) @ value

        attended = attended.transpose(1, 2).reshape(batch, side, side, rows, columns, width).transpose(2, 3)
        attended = attended.reshape(batch, side * rows, side * columns, width)
        return self.project((attended + local)[:, :height, :breadth])

    def _route(self, query: Tensor, key: Tensor) -> Tensor:
        """Each region's picks, as flat indices into (batch, region)."""
        with torch.autocast(query.device.type, enabled=False):
            affinity = query.detach().float().mean(2) @ key.detach().float().mean(2).transpose(1, 2)
        first_region = torch.arange(query.shape[0], device=query.device) * self.regions**2
        return (affinity.topk(self.picks).indices + first_region[:, None, None]).flatten()


class BiFormer(nn.Module):
    def __init__(self, width: int, regions: int = 8, picks: int = 4) -> None:
        super().__init__()
        self.position = _depthwise(width, 3)
        self.attention_norm, self.mlp_norm = nn.LayerNorm(width, eps=1e-6), nn.LayerNorm(width, eps=1e-6)
        self.attention = RoutingAttention(width, regions, picks)
        self.mlp = nn.Sequential(nn.Linear(width, 3 * width), nn.GELU(), nn.Linear(3 * width, width))
        for layer in self.modules():
            if isinstance(layer, nn.Linear) and not layer.weight.is_meta:
                nn.init.trunc_normal_(layer.weight, std=0.02)
                nn.init.zeros_(layer.bias)

    def forward(self, x: Tensor) -> Tensor:
        x = (x + self.position(x)).permute(0, 2, 3, 1)
        x = x + self.attention(self.attention_norm(x))
        return (x + self.mlp(self.mlp_norm(x))).permute(0, 3, 1, 2)
