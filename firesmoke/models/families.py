"""What sets the families apart, as data."""

from dataclasses import dataclass

from firesmoke.models.blocks import C3, C2f, Plain
from firesmoke.models.description import Description

STRIDES = (2, 4, 8, 16, 32)
_BASE_WIDTH = {"n": 16, "s": 32, "m": 48, "l": 64, "x": 80}
_V8_WIDEST = {"n": 256, "s": 512, "m": 576, "l": 512, "x": 640}
_V8_DEPTH = {"n": 1, "s": 1, "m": 2, "l": 3, "x": 3}
_V5_DEPTH = {"n": 1, "s": 1, "m": 2, "l": 3, "x": 4}


@dataclass(frozen=True)
class Layout:
    stage: type[C2f] | type[C3] | type[Plain]
    stem_kernel: int
    widths: dict[int, int]  # by stride
    repeats: dict[int, int]  # by stride
    neck_repeats: int
    narrows_before_upsampling: bool
    is_relu: bool = False
    light_head: int | None = None  # the width of a head with one convolution a branch


_EDGE = Layout(
    Plain,
    stem_kernel=3,
    widths={2: 16, 4: 32, 8: 48, 16: 96, 32: 128},
    repeats={4: 0, 8: 1, 16: 1, 32: 1},
    neck_repeats=1,
    narrows_before_upsampling=True,
    is_relu=True,
    light_head=32,
)


def layout(description: Description) -> Layout:
    if description.family == "edge":
        return _EDGE
    scale = description.scale
    widths = {stride: _BASE_WIDTH[scale] * stride // 2 for stride in STRIDES}
    if description.family == "yolov8":
        depth = _V8_DEPTH[scale]
        repeats = {4: depth, 8: 2 * depth, 16: 2 * depth, 32: depth}
        return Layout(C2f, 3, widths | {32: _V8_WIDEST[scale]}, repeats, depth, narrows_before_upsampling=False)
    depth = _V5_DEPTH[scale]
    repeats = {4: depth, 8: 2 * depth, 16: 3 * depth, 32: depth}
    return Layout(C3, 6, widths, repeats, depth, narrows_before_upsampling=True)
