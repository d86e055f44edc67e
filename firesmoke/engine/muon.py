"""Muon: momentum whose update is made orthogonal, so that no direction of a kernel learns slower than another."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor


def orthogonalise(matrices: Tensor) -> Tensor:
    """Push the singular values of each (rows, columns) matrix of a batch towards 1, by Newton-Schulz steps."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalise(matrices.mT).mT
    x = matrices / matrices.norm(dim=(1, 2), keepdim=True).clamp(min=1e-7)
    for _ in range(5):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    return x


def _as_matrix(tensor: Tensor) -> Tensor:
    """A row for each output. For a channels-last kernel this is a view."""
    return tensor.movedim(1, -1).flatten(1)


class Muon(torch.optim.Optimizer):
    """Updates are scaled to the size of AdamW's, so that one learning rate serves both."""

    def __init__(self, parameters: Iterable[Any], lr: float, weight_decay: float, dtype: torch.dtype) -> None:
        super().__init__(parameters, {"lr": lr, "weight_decay": weight_decay, "momentum": 0.9})
        self.dtype = dtype

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            by_shape = defaultdict(list)
            for parameter in group["params"]:
                if parameter.grad is not None:
                    by_shape[parameter.shape].append(parameter)
            for parameters in by_shape.values():
                self._update(parameters, group["lr"], group["momentum"], group["weight_decay"])

    def _update(self, parameters: list[Any], lr: float, momentum: float, weight_decay: float) -> None:
        for parameter in parameters:
            if not self.state[parameter]:
                self.state[parameter]["velocity"] = torch.zeros_like(parameter)
        gradients, velocities = [p.grad for p in parameters], [self.state[p]["velocity"] for p in parameters]
        torch._foreach_lerp_(velocities, gradients, 1 - momentum)
        torch._foreach_lerp_(gradients, velocities, momentum)  # Nesterov's look-ahead
        updates = orthogonalise(torch.stack([_as_matrix(gradient).to(self.dtype) for gradient in gradients]))
        shape = parameters[0].movedim(1, -1).shape
        torch._foreach_mul_(parameters, 1 - lr * weight_decay)
        steps = updates.float().reshape(-1, *shape).movedim(-1, 2).unbind()
        torch._foreach_add_(parameters, steps, alpha=-lr * 0.2 * max(updates.shape[1:]) ** 0.5)
