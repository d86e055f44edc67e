"""Backbones: images in, one map a stride out."""

from torch import Tensor, nn

from firesmoke.models.attention import BiFormer
from firesmoke.models.blocks import Conv
from firesmoke.models.description import Description
from firesmoke.models.families import layout


class CSPBackbone(nn.Module):
    """Each family's own backbone. Like any backbone, it reports the `strides` and `channels` of its maps."""

    strides = (4, 8, 16, 32)

    def __init__(self, description: Description) -> None:
        super().__init__()
        plan = layout(description)
        self.channels = tuple(plan.widths[stride] for stride in self.strides)
        self.stem = Conv(3, plan.widths[2], plan.stem_kernel, 2)
        self.stages = nn.ModuleDict()
        for stride, width in zip(self.strides, self.channels, strict=True):
            stage = nn.Sequential()
            stage.add_module("down", Conv(plan.widths[stride // 2], width, 3, 2))
            if "biformer" in description.attention and stride == description.biformer_stride:
                stage.add_module("biformer", BiFormer(width, description.biformer_regions, description.biformer_picks))
            else:
                stage.add_module("csp", plan.stage(width, width, plan.repeats[stride], residual=True))
            self.stages[f"s{stride}"] = stage

    def forward(self, images: Tensor) -> list[Tensor]:
        maps = [self.stem(images)]
        for stage in self.stages.values():
            maps.append(stage(maps[-1]))
        return maps[1:]
