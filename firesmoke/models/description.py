"""A network as independent switches, and the presets that name the papers' combinations."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, Literal, get_args

from firesmoke.errors import InputError

Scale = Literal["n", "s", "m", "l", "x"]
SCALES: tuple[Scale, ...] = get_args(Scale)
BUILT_IN_PARTS = {"csp", "biformer", "se", "simam", "sppf", "sppfcspc"}
TIMM_PREFIX = "timm/"


@dataclass(frozen=True)
class Description:
    __pydantic_config__: ClassVar = {"extra": "forbid"}

    family: Literal["yolov8", "yolov5", "edge"] = "yolov8"
    scale: Scale = "n"
    backbone: str = "csp"
    attention: tuple[str, ...] = ()
    neck_conv: Literal["conv", "gsconv"] = "conv"
    pooling: str = "sppf"
    fusion: Literal["concat", "bifpn"] = "concat"
    levels: tuple[int, ...] = (8, 16, 32)
    dfl_bins: int = 16
    biformer_stride: int = 16
    biformer_regions: int = 8
    biformer_picks: int = 4

    def __post_init__(self) -> None:
        rules = {
            "levels must be 8 16 32 or 4 8 16 32": self.levels in ((8, 16, 32), (4, 8, 16, 32)),
            "edge comes only at scale n": self.family != "edge" or self.scale == "n",
            "dfl_bins must be from 2 to 64": 2 <= self.dfl_bins <= 64,
            "biformer_stride must be 8 or 16": self.biformer_stride in (8, 16),
            "biformer_regions must be from 1 to 32": 1 <= self.biformer_regions <= 32,
            "biformer_picks must be 1 or more": self.biformer_picks >= 1,
            "attention names a block twice": len(set(self.attention)) == len(self.attention),
            "attention biformer replaces a stage of the csp backbone, so it cannot go with another backbone": (
                self.backbone == "csp" or "biformer" not in self.attention
            ),
        }
        if broken := [rule for rule, holds in rules.items() if not holds]:
            raise InputError("; ".join(broken))

    @property
    def uses_timm(self) -> bool:
        return self.backbone.startswith(TIMM_PREFIX)

    @property
    def uses_plugins(self) -> bool:
        return not {"csp" if self.uses_timm else self.backbone, self.pooling, *self.attention} <= BUILT_IN_PARTS

    def switched(self, **switches: Any) -> "Description":
        """A copy with these switches set. One that would have no effect is refused."""
        switches = {name: tuple(value) if isinstance(value, list) else value for name, value in switches.items()}
        if switches.get("attention") == ("none",):
            switches["attention"] = ()
        result = replace(self, **switches)
        for name in switches:
            if name == "dfl_bins" and result.family == "yolov5":
                raise InputError("dfl_bins makes no sense with yolov5, whose anchor-based head has no DFL")
            if name.startswith("biformer_") and "biformer" not in result.attention:
                raise InputError(f"{name} makes no sense without attention biformer")
        return result


_PRESETS = {
    "yolov8": (Description("yolov8"), "ciou"),
    "smoke": (Description("yolov8", attention=("biformer",), neck_conv="gsconv"), "wiou"),
    "yolov5": (Description("yolov5"), "ciou"),
    "wsb": (Description("yolov5", attention=("simam",), fusion="bifpn"), "wiou"),
    "wss": (Description("yolov5", attention=("se",), pooling="sppfcspc"), "wiou"),
    "edge": (Description("edge"), "ciou"),
}
_SCALED = [base for base in _PRESETS if base != "edge"]
PRESET_NAMES = (*(f"{base}-{scale}" for base in _SCALED for scale in SCALES), "edge-n")


def preset(name: str) -> tuple[Description, str]:
    """The description and the box loss that a name such as `smoke-s` stands for."""
    if name not in PRESET_NAMES:
        raise InputError(f"unknown model {name!r}; give edge-n, or one of {', '.join(_SCALED)} with n s m l x: smoke-n")
    base, scale = name.split("-")
    description, box_loss = _PRESETS[base]
    return description.switched(scale=scale), box_loss
