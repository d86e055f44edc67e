"""Between backbone and head: context for the deepest map, then a top-down and a bottom-up pass."""

from collections import OrderedDict
from collections.abc import Sequence

from torch import Tensor, nn
from torch.nn import functional

from firesmoke.models.attention import SE, SimAM
from firesmoke.models.blocks import SPPF, SPPFCSPC, Conv, GSConv, Join
from firesmoke.models.description import Description
from firesmoke.models.families import layout
from firesmoke.registry import Factory, lookup

_ATTENTION: dict[str, Factory] = {"se": SE, "simam": lambda width: SimAM()}
_POOLING: dict[str, Factory] = {"sppf": SPPF, "sppfcspc": SPPFCSPC}


def build_context(description: Description, width: int) -> nn.Sequential:
    """Pooling and attention. The ensemble paper puts SE before the pooling; all others follow it."""
    blocks = OrderedDict(pooling=lookup("block", description.pooling, _POOLING)(width))
    for name in description.attention:
        if name != "biformer":  # that one replaces a backbone stage
            key = f"attention_{name.replace('.', '_')}"
            blocks[key] = lookup("block", name, _ATTENTION)(width)
            blocks.move_to_end(key, last=name != "se")
    return nn.Sequential(blocks)


class Merge(nn.Module):
    """One node of the neck: join maps of one stride, and mix them."""

    def __init__(self, description: Description, inputs: Sequence[int], outputs: int) -> None:
        super().__init__()
        plan = layout(description)
        self.join = Join(len(inputs), weighted=description.fusion == "bifpn")
        self.stage = plan.stage(sum(inputs), outputs, plan.neck_repeats, residual=False)

    def forward(self, *maps: Tensor) -> Tensor:
        return self.stage(self.join(maps))


class PathAggregation(nn.Module):
    """PAN-FPN. Layers are named by the stride that they work at."""

    def __init__(self, description: Description, channels: Sequence[int]) -> None:
        super().__init__()
        plan, self.levels = layout(description), description.levels
        conv = GSConv if description.neck_conv == "gsconv" else Conv
        backbone = dict(zip(self.levels, channels, strict=True))
        self.channels = tuple(plan.widths[stride] for stride in self.levels)
        # BiFPN's extra edge, from the backbone straight to the bottom-up pass.
        self.skips = self.levels[1:-1] if description.fusion == "bifpn" else ()
        self.narrow, self.top_down, self.down, self.bottom_up = (nn.ModuleDict() for _ in range(4))

        lateral, width = {}, channels[-1]
        for stride in self.levels[:0:-1]:
            finer = plan.widths[stride // 2]
            self.narrow[f"s{stride}"] = conv(width, finer) if plan.narrows_before_upsampling else nn.Identity()
            lateral[stride] = finer if plan.narrows_before_upsampling else width
            self.top_down[f"s{stride // 2}"] = Merge(description, [lateral[stride], backbone[stride // 2]], finer)
            width = finer
        for stride in self.levels[1:]:
            self.down[f"s{stride}"] = conv(width, width, 3, 2)
            inputs = [width, lateral[stride], *([backbone[stride]] if stride in self.skips else [])]
            width = plan.widths[stride]
            self.bottom_up[f"s{stride}"] = Merge(description, inputs, width)

    def forward(self, maps: Sequence[Tensor]) -> list[Tensor]:
        backbone, lateral, x = dict(zip(self.levels, maps, strict=True)), {}, maps[-1]
        for stride in self.levels[:0:-1]:
            lateral[stride] = self.narrow[f"s{stride}"](x)
            upsampled = functional.interpolate(lateral[stride], scale_factor=2.0)
            x = self.top_down[f"s{stride // 2}"](upsampled, backbone[stride // 2])
        outputs = [x]
        for stride in self.levels[1:]:
            skip = [backbone[stride]] if stride in self.skips else []
            outputs.append(self.bottom_up[f"s{stride}"](self.down[f"s{stride}"](outputs[-1]), lateral[stride], *skip))
        return outputs
