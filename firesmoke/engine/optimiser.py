"""The optimiser and its schedule."""

from typing import Any, cast

import torch
from torch import Tensor, nn

from firesmoke.config import TrainConfig
from firesmoke.engine.muon import Muon
from firesmoke.models.network import Network

_PEAK_RATES = {"muon": 0.006, "adamw": 0.001, "sgd": 0.01}
_MOMENTUM = 0.937


class _Together:
    """Several optimisers as one, so that an fp16 overflow in any of them makes the loss scaler skip them all."""

    def __init__(self, parts: list[torch.optim.Optimizer]) -> None:
        self.parts, self.param_groups = parts, [group for part in parts for group in part.param_groups]

    def step(self) -> None:
        for part in self.parts:
            part.step()


class Optimiser:
    """One or two torch optimisers behind one schedule, which runs on progress from 0 to 1."""

    def __init__(self, network: Network, criterion: nn.Module, config: TrainConfig, dtype: torch.dtype) -> None:
        self.config, self.peak = config, config.lr or _PEAK_RATES[config.optimizer]
        named = [
            (name, p) for module in (network, criterion) for name, p in module.named_parameters() if p.requires_grad
        ]
        self.parameters = [parameter for _, parameter in named]
        biases = [p for name, p in named if p.ndim < 2 and name.endswith("bias")]
        scales = [p for name, p in named if p.ndim < 2 and not name.endswith("bias")]
        kernels = [p for p in self.parameters if p.ndim >= 2]
        decay = config.weight_decay
        if decay is None:
            decay = 0.05 if config.optimizer == "muon" else 5e-4 * config.batch_size * config.accumulate / 64

        is_pretrained = network.description.uses_timm and config.backbone_weights != "none"
        slow = {id(p) for name, p in named if is_pretrained and name.startswith("backbone.body.")}

        def by_pace(*groups: dict[str, Any]) -> list[dict[str, Any]]:
            return [
                group | {"params": [p for p in group["params"] if (id(p) in slow) == is_slow], "is_slow": is_slow}
                for is_slow in (False, True)[: 1 + is_pretrained]
                for group in groups
            ]

        self.parts: list[torch.optim.Optimizer] = []
        device = self.parameters[0].device
        if config.optimizer == "muon":
            # Outputs, the stem and depthwise kernels are not maps between hidden features, which Muon is for.
            outputs = {id(m.weight) for m in network.head.modules() if isinstance(m, nn.Conv2d) and m.bias is not None}
            hidden = {id(p): p for p in kernels if id(p) not in outputs and p.shape[1] > 3}
            kernels = [p for p in kernels if id(p) not in hidden]
            precision = dtype if dtype == torch.bfloat16 else torch.float32
            self.parts.append(Muon(by_pace({"params": list(hidden.values())}), self.peak, decay, precision))
        groups = by_pace(
            {"params": kernels, "weight_decay": decay}, {"params": scales}, {"params": biases, "is_bias": True}
        )
        if config.optimizer == "sgd":
            self.parts.append(torch.optim.SGD(groups, self.peak, _MOMENTUM, nesterov=True, foreach=True))
        else:
            self.parts.append(torch.optim.AdamW(groups, self.peak, (_MOMENTUM, 0.999), weight_decay=0, fused=True))
        self.scaler = torch.amp.GradScaler(device.type, enabled=dtype == torch.float16)

    def warmth(self, progress: float) -> float:
        return min(progress / self.config.warmup, 1) if self.config.warmup else 1

    def rate(self, progress: float) -> float:
        return self.peak * self.warmth(progress) * (1 - (1 - self.config.final_lr) * progress)

    def batches(self, progress: float) -> int:
        """How many batches the next step accumulates."""
        return round(1 + (self.config.accumulate - 1) * self.warmth(progress))

    def step(self, progress: float) -> None:
        coldness = 1 - self.warmth(progress)
        for group in (together := _Together(self.parts)).param_groups:
            group["lr"] = self.rate(progress)
            if self.config.optimizer == "sgd":  # the reference recipe's warm-up
                group["momentum"] = _MOMENTUM + coldness * (0.8 - _MOMENTUM)
                group["lr"] += 0.1 * coldness * group.get("is_bias", False)
            group["lr"] *= self.config.backbone_lr if group["is_slow"] else 1
        self.scaler.unscale_(cast(torch.optim.Optimizer, together))
        nn.utils.clip_grad_norm_(self.parameters, self.config.clip, foreach=True)
        self.scaler.step(cast(torch.optim.Optimizer, together))
        self.scaler.update()
        for part in self.parts:
            part.zero_grad()

    def state_dict(self) -> dict[str, Tensor]:
        tensors = {
            f"{number}.{index}.{name}": value
            for number, part in enumerate(self.parts)
            for index, state in part.state_dict()["state"].items()
            for name, value in state.items()
        }
        return tensors | {"loss_scale": torch.tensor(self.scaler.get_scale())}

    def load_state_dict(self, tensors: dict[str, Tensor]) -> None:
        self.scaler.load_state_dict(self.scaler.state_dict() | {"scale": tensors.pop("loss_scale").item()})
        for number, part in enumerate(self.parts):
            parameters = [parameter for group in part.param_groups for parameter in group["params"]]
            state: dict[int, dict[str, Tensor]] = {}
            for key, value in tensors.items():
                owner, index, name = key.split(".")
                if int(owner) == number:
                    # Fused kernels walk memory in order, so a state must be laid out like its parameter.
                    like = parameters[int(index)]
                    state.setdefault(int(index), {})[name] = (
                        torch.empty_like(like).copy_(value) if value.ndim else value
                    )
            part.load_state_dict(part.state_dict() | {"state": state})
