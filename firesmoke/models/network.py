"""The whole network, built from a description."""

from typing import Any, Self

import torch
from torch import Tensor, nn

from firesmoke.errors import InputError
from firesmoke.models.anchor_head import AnchorHead
from firesmoke.models.backbones import CSPBackbone
from firesmoke.models.blocks import Conv
from firesmoke.models.description import TIMM_PREFIX, Description, preset
from firesmoke.models.dfl_head import DFLHead
from firesmoke.models.families import layout
from firesmoke.models.heads import Head
from firesmoke.models.necks import PathAggregation, build_context
from firesmoke.models.timm_backbone import TimmBackbone
from firesmoke.registry import Factory, lookup

_HEADS: dict[str, Factory] = {"yolov8": DFLHead, "yolov5": AnchorHead, "edge": DFLHead}


def _backbone_type(description: Description) -> Factory:
    if description.uses_timm:
        return TimmBackbone
    try:
        return lookup("backbone", description.backbone, {"csp": CSPBackbone})
    except InputError as error:
        raise InputError(f"{error}; a timm model is written {TIMM_PREFIX}NAME") from None


class Network(nn.Module):
    """RGB images (B, 3, H, W) in [0, 1] to one raw map a level, in every mode. `head.decode` makes boxes of them."""

    def __init__(self, description: Description, num_classes: int) -> None:
        super().__init__()
        self.description = description
        self.backbone = _backbone_type(description)(description)
        strides = list(self.backbone.strides)
        if not set(description.levels) <= set(strides):
            raise InputError(f"backbone {description.backbone} has strides {strides}, not levels {description.levels}")
        self.taps = [strides.index(stride) for stride in description.levels]
        channels = [self.backbone.channels[tap] for tap in self.taps]
        self.context = build_context(description, channels[-1])
        self.neck = PathAggregation(description, channels)
        self.head: Head = _HEADS[description.family](description, self.neck.channels, num_classes)
        for module in self.modules():
            if isinstance(module, Conv):
                module.is_relu = layout(description).is_relu

    def features(self, images: Tensor) -> list[Tensor]:
        maps = self.backbone(images)
        *finer, deepest = (maps[tap] for tap in self.taps)
        return self.neck([*finer, self.context(deepest)])

    def forward(self, images: Tensor) -> list[Tensor]:
        if images.shape[2] % 32 or images.shape[3] % 32:
            raise InputError(f"the input's sides must be multiples of 32, not {tuple(images.shape[2:])}")
        return self.head(self.features(images))

    def fold(self) -> Self:
        """Fold the batch norms in place. The network can no longer be trained or saved."""
        for module in list(self.eval().modules()):
            if isinstance(module, Conv):
                module.fold()
        return self


def build_model(name: str, num_classes: int, **switches: Any) -> Network:
    """An untrained preset, with any switches of `Description` changed."""
    return Network(preset(name)[0].switched(**switches), num_classes)


def count_parameters(network: nn.Module) -> int:
    return sum(parameter.numel() for parameter in network.parameters())


def count_gflops(network: nn.Module, image_size: int) -> float:
    """Twice the multiply-adds of convolutions, linear layers and attention, for one square image."""
    from torch.nn.attention import SDPBackend, sdpa_kernel
    from torch.utils.flop_counter import FlopCounterMode

    was_training = network.training
    image = torch.zeros(1, 3, image_size, image_size, device=next(network.parameters()).device)
    with torch.no_grad(), sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as counter:
        network.eval()(image)
    network.train(was_training)
    return counter.get_total_flops() / 1e9
