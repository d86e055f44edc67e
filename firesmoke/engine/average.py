"""The moving average of a network's weights."""

import copy
import math

import torch

from firesmoke.models.network import Network


class WeightAverage:
    """Covers batch-norm statistics too. This is the network that is validated and saved."""

    def __init__(self, network: Network, kind: str) -> None:
        self.network, self.kind = copy.deepcopy(network).eval().requires_grad_(False), kind
        self._own, self._live = (
            [t for t in n.state_dict().values() if t.is_floating_point()] for n in (self.network, network)
        )

    def update(self, updates: int) -> None:
        # `scaled` spans the last 3% of the steps so far, however long the run.
        share = (
            1 / (1 + 0.03 * (updates - 1)) if self.kind == "scaled" else 1 - 0.9999 * (1 - math.exp(-updates / 2000))
        )
        torch._foreach_lerp_(self._own, self._live, share)
