"""One dataclass for each command. Its fields are the flags, the keys of its YAML file and its `--help`."""

import dataclasses
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self, get_origin
from zoneinfo import ZoneInfo

from annotated_types import Gt, Interval, MinLen, MultipleOf
from pydantic import AfterValidator

from firesmoke.addresses import is_address, shown
from firesmoke.errors import InputError
from firesmoke.files import read_yaml
from firesmoke.schema import validated

Share = Annotated[float, Interval(ge=0, le=1)]
Positive = Annotated[float, Interval(gt=0, le=1e9)]
NonNegative = Annotated[float, Interval(ge=0, le=1e9)]
Count = Annotated[int, Gt(0)]
Seed = Annotated[int, Interval(ge=0, lt=2**63)]
ImageSize = Annotated[int, Interval(ge=32, le=8192), MultipleOf(32)]
Tile = Annotated[int, Interval(ge=0, le=8192), MultipleOf(32)]
Coordinate = Annotated[float, Interval(ge=-1e6, le=1e6)]
Mask = (
    tuple[Coordinate, Coordinate, Coordinate, Coordinate]
    | Annotated[tuple[tuple[Coordinate, Coordinate], ...], MinLen(3)]
)
Zone = Annotated[str, AfterValidator(lambda name: _known_zone(name))]
Location = Annotated[Path | str, AfterValidator(lambda value: _local(value))]
FusionRule = Literal["max", "avg", "box_and_model_avg", "absent_model_aware_avg"]
Precision = Literal["auto", "fp32"]
STARTER = "starter"


def _local(location: Path | str) -> Path | str:
    """The path with `~` expanded. An address is refused without the parts of it that may be secret."""
    if is_address(str(location)):
        raise InputError(f"{shown(str(location))} is an address; give a file or folder")
    return type(location)(os.path.expanduser(location))


def _known_zone(name: str) -> str:
    try:
        ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise InputError(f"{name!r} is no time zone; write it like Europe/Madrid or UTC") from None
    return name


def option(default: Any, help: str, **extra: Any) -> Any:
    return dataclasses.field(default=default, repr=not extra.get("secret"), metadata={"help": help, **extra})


def flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"


@dataclass(kw_only=True)
class Config:
    """Checks its values. `given` names the ones that the user set."""

    def __new__(cls, **values: Any) -> Self:
        known = {field.name for field in dataclasses.fields(cls)}
        if unknown := values.keys() - known:
            raise InputError(f"unknown setting {', '.join(sorted(unknown))}; --help lists the settings")
        config = super().__new__(cls)
        vars(config)["given"] = frozenset(name for name, value in values.items() if value is not None)
        return config

    def __post_init__(self) -> None:
        self.given: frozenset[str]
        for field in dataclasses.fields(self):
            value = getattr(self, field.name)
            if takes_several(field) and isinstance(value, str | os.PathLike | int | float):
                value = [value]
            value = validated(field.type, field.default if value is None else value, flag(field.name))
            setattr(self, field.name, tuple(value) if isinstance(value, list) else value)

    @classmethod
    def from_yaml(cls, path: Path, **overrides: Any) -> Self:
        values = {key.replace("-", "_"): value for key, value in read_yaml(path).items()}
        if overrides.keys() & (lengths := {"epochs", "minutes"}):  # either flag replaces the file's length
            values = {key: value for key, value in values.items() if key not in lengths}
        try:
            return cls(**values | overrides)
        except InputError as error:
            raise InputError(f"{path}: {error}") from None

    def refuse(self, names: Sequence[str], reason: str) -> None:
        if clashing := [flag(name) for name in names if getattr(self, name) != getattr(type(self), name)]:
            raise InputError(f"{', '.join(clashing)} {reason}")


def takes_several(field: dataclasses.Field[Any]) -> bool:
    return any(get_origin(kind) is Sequence for kind in (field.type, *getattr(field.type, "__args__", ())))


@dataclass(kw_only=True)
class ClassOptions(Config):
    classes: Sequence[str] = option(
        (), "names, in order, for YOLO labels that have none; otherwise the classes to keep"
    )
    rename: Sequence[str] = option((), "OLD=NEW renames a class of the data, and OLD= drops it")


@dataclass(kw_only=True)
class DeviceOptions(Config):
    device: str = option("auto", "cpu, cuda, cuda:N or mps; auto takes CUDA if it is there")
    precision: Precision = option("auto", "auto uses bf16 on CPUs that have it and mixed precision on CUDA")


@dataclass(kw_only=True)
class DetectorOptions(DeviceOptions):
    weights: Sequence[Location] = option(
        (), "weights, an export, a detector.json or `starter`; several form an ensemble"
    )
    image_size: ImageSize | None = option(None, "the long side of the network's input (default: as trained)")
    tile: Tile | None = option(
        None, "also search tiles of this side at full resolution; 0 for none (default: as trained)"
    )
    threshold: Share | None = option(None, "the lowest score that counts (default: the one stored with the weights)")
    fusion_rule: FusionRule | None = option(None, "how an ensemble scores a fused box (default: max)")
    fusion_iou: Share | None = option(None, "the overlap above which an ensemble fuses boxes (default: 0.5)")
    fusion_weights: Sequence[Positive] | None = option(None, "a weight for each member of an ensemble (default: 1)")


@dataclass(kw_only=True)
class AlarmOptions(Config):
    confirm_frames: Count | None = option(None, "the frames that must show a fire before its alarm (default: 3)")
    confirm_seconds: NonNegative | None = option(None, "the time that they must span (default: 1, or 100 with motion)")
    clear_seconds: Positive | None = option(None, "the time watched without a fire that clears it (default: 300)")


@dataclass(kw_only=True)
class TrainConfig(DeviceOptions, ClassOptions):
    """Train a detector."""

    data: Sequence[Location] = option((), "YOLO, COCO or VOC datasets, or `demo`")
    model: str | None = option(None, "edge-n (the default), or yolov8-, smoke-, yolov5-, wsb- or wss- with n s m l x")
    weights: Location | None = option(
        None, "weights to start from, or `starter`; they set an unset --model and --image-size"
    )
    teacher: Sequence[Location] = option((), "distil from these weights, exports or detector.json")
    epochs: Count | None = option(None, "the length in epochs, which makes a CPU run reproducible (default: 100)")
    minutes: Positive | None = option(None, "the length in wall-clock time, validation included")
    image_size: ImageSize | None = option(None, "the side of the square input (default: 640, or 192 for `demo`)")
    tile: Tile | None = option(None, "learn from crops of this side at full resolution, and search in such tiles")
    motion: bool | None = option(None, "for fixed cameras: look at what changed since the earlier frames")
    batch_size: Count = option(16, "images in a batch, over all processes")
    seed: Seed = option(0, "sets the first weights, the order and the augmentation")
    out: Location | None = option(None, "an empty or new folder for the results (default: runs/train)")
    resume: Location | None = option(None, "carry on with the run in this folder")
    validations: Count = option(10, "how often to validate; always at the end, and at most once an epoch")
    checkpoint_seconds: NonNegative = option(60, "the time between checkpoints")
    tensorboard: bool = option(False, "also log to TensorBoard")

    backbone: str | None = option(None, "csp, timm/NAME or a registered backbone", switch=True)
    backbone_weights: Location | None = option(None, "a timm backbone's file, or none (default: download its own)")
    attention: Sequence[str] | None = option(
        None, "any of biformer, simam, se or registered blocks; or none", switch=True
    )
    neck_conv: Literal["conv", "gsconv"] | None = option(None, "the neck's free-standing convolutions", switch=True)
    pooling: str | None = option(None, "sppf, sppfcspc or a registered block", switch=True)
    fusion: Literal["concat", "bifpn"] | None = option(None, "how the neck joins maps", switch=True)
    levels: Sequence[int] | None = option(
        None, "the head's strides: 8 16 32, or 4 8 16 32 for tiny plumes", switch=True
    )
    dfl_bins: int | None = option(None, "bins for each side of a box, in YOLOv8 (default: 16)", switch=True)
    biformer_stride: int | None = option(None, "the stage that BiFormer replaces: 16 or 8", switch=True)
    biformer_regions: int | None = option(None, "BiFormer's regions along a side (default: 8)", switch=True)
    biformer_picks: int | None = option(None, "the regions that each one attends to (default: 4)", switch=True)
    box_loss: str | None = option(None, "iou, giou, diou, ciou, wiou, wiou-v1, wiou-v2, wfiou or a registered loss")
    favour_small: bool | None = option(None, "make YOLOv8's assignment reach objects under 16 px (default: on)")

    optimizer: Literal["muon", "adamw", "sgd"] = option("muon", "muon leaves biases, norms and outputs to AdamW")
    lr: Positive | None = option(None, "the peak learning rate (default: muon 0.006, adamw 0.001, sgd 0.01)")
    backbone_lr: Share = option(0.2, "a pretrained timm backbone's learning rate, as a share of the rest's")
    final_lr: Share = option(0.01, "the last learning rate, as a share of the peak")
    weight_decay: NonNegative | None = option(None, "on kernels and matrices (default: muon 0.05, others 0.0005)")
    warmup: Share = option(0.04, "the share of the run that warms up")
    accumulate: Count = option(1, "batches in an optimiser step")
    clip: Positive = option(10, "the largest gradient norm")
    average: Literal["scaled", "reference"] = option(
        "scaled", "the weight average's span: by the run's length, or YOLO's"
    )

    start_size: Annotated[float, Interval(ge=0.25, le=1)] | None = option(
        None, "the input grows from this share of its side (default: 0.5; 1 with --tile or --augmentation)"
    )
    weather: Share | None = option(None, "the chance of simulated fog, haze or night (default: 0.15)")
    mosaic: Share = option(0.5, "the chance of a four-image mosaic")
    mosaic_off: Share = option(0.15, "the last share of the run, which has no mosaic")
    zoom: Annotated[float, Interval(ge=0, lt=1)] = option(0.3, "images are scaled by 1 plus or minus this")
    stretch: Share = option(0, "the width is scaled by up to e to this power, and the height by its inverse")
    paste: Share = option(0, "with --motion, the chance that an image gets a plume from another")
    shift: Share = option(0.1, "the largest shift, as a share of the side")
    hue: Share = option(0.015, "the largest change of hue")
    saturation: Share = option(0.7, "the largest change of saturation")
    brightness: Share = option(0.4, "the largest change of brightness")
    flip: Share = option(0.5, "the chance of a horizontal flip")
    rotation: Literal["none", "corners", "ellipse"] = option("none", "turn by 0, 60 or 120 degrees; how boxes follow")
    augmentation: str | None = option(None, "a registered albumentations pipeline, applied last")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.epochs and self.minutes:
            raise InputError("give --epochs or --minutes, not both")
        if not self.data and not self.resume:
            raise InputError("give --data PATH, or --data demo for synthetic scenes")

    @property
    def switches(self) -> dict[str, Any]:
        """The network's switches that were set."""
        names = [field.name for field in dataclasses.fields(self) if field.metadata.get("switch")]
        return {name: getattr(self, name) for name in names if getattr(self, name) is not None}


@dataclass(kw_only=True)
class EvaluateConfig(DetectorOptions, ClassOptions, AlarmOptions):
    """Score a detector, or any tool's COCO results, on a dataset."""

    data: Location = option("", "a YOLO, COCO or VOC dataset, or `demo`")
    split: str | None = option(None, "train, val or test (default: val, or the only one)")
    detections: Location | None = option(None, "a COCO results file to score, instead of --weights")
    choose_threshold: bool = option(False, "choose the threshold anew on validation, even if one is stored")
    events: bool | None = option(None, "replay the sequences and score the alarms (default: if there is an events.csv)")
    json: Location | None = option(None, "write the figures to this file")
    out: Location | None = option(None, "a folder for report.html, detector.json and the detections")

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.data or bool(self.weights) == bool(self.detections):
            raise InputError("give --data PATH, and either --weights FILE or --detections FILE")
        if self.detections:
            self.refuse(
                ["events", "image_size", "tile", "fusion_rule", "fusion_iou", "fusion_weights"],
                "cannot go with --detections",
            )
        if self.choose_threshold:
            self.refuse(["threshold"], "cannot go with --choose-threshold")


@dataclass(kw_only=True)
class PredictConfig(DetectorOptions):
    """Find fire and smoke in images and video."""

    sources: Sequence[Location] = option((), "images, videos and folders, or `demo`", positional=True)
    weights: Sequence[Location] = option((STARTER,), "weights, an export or a detector.json; several form an ensemble")
    classes: Sequence[str] = option((), "report only these classes")
    draw: bool = option(True, "write each image or video with its boxes")
    draw_size: Count = option(
        1920, "a JPEG over 2048 px is drawn at 1/2, 1/4 or 1/8 scale, if that keeps this long side"
    )
    out: Location | None = option(None, "a folder for the results (default: runs/predict)")

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.sources:
            raise InputError("give images, videos or folders, before any --weights")
        if not self.draw:
            self.refuse(["draw_size"], "cannot go with --no-draw")


@dataclass(kw_only=True)
class AuditConfig(ClassOptions):
    """Check a dataset: counts, label faults, duplicates and boxes too small to learn."""

    data: Location = option("", "a YOLO, COCO or VOC dataset, or `demo`", positional=True)
    image_size: ImageSize = option(640, "the input size that boxes are judged at")
    tile: ImageSize | None = option(None, "judge boxes as tiled training sees them, at full resolution")
    json: Location | None = option(None, "write the findings to this file")
    out: Location | None = option(None, "a folder for audit.html (default: runs/audit)")


@dataclass(kw_only=True)
class ExportConfig(ClassOptions):
    """Write a model as ONNX or OpenVINO, and check the result against it."""

    weights: Location = option("", "the weights to export")
    format: Literal["onnx", "openvino"] = option("onnx", "the runtime to export for")
    int8: bool = option(False, "quantise, calibrating on --data")
    data: Location | None = option(None, "a dataset to calibrate on, and to compare AP and recall on")
    image_size: ImageSize | None = option(None, "the long side of the input (default: as trained)")
    tile: Tile | None = option(None, "the tiles that the export is searched in; 0 for none (default: as trained)")
    out: Location = option("", "the .onnx file, or the folder for OpenVINO")

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.weights or not self.out:
            raise InputError("give --weights FILE and --out PATH")
        if self.int8 and not self.data:
            raise InputError("--int8 needs --data, to calibrate on and to check the result")
        if not self.data:
            self.refuse(["classes", "rename"], "needs --data")


@dataclass(frozen=True, kw_only=True)
class CameraConfig:
    """An entry of `cameras`. What it leaves unset comes from `watch`'s own settings."""

    __pydantic_config__: ClassVar = {"extra": "forbid"}

    source: Path | str = dataclasses.field(repr=False)
    name: str = ""
    follow: bool | None = None
    interval: Positive | None = None
    zone: Zone | None = None
    threshold: Share | None = None
    confirm_frames: Count | None = None
    confirm_seconds: NonNegative | None = None
    clear_seconds: Positive | None = None
    blind_seconds: Positive | None = None
    max_fps: Positive | None = None
    masks: tuple[Mask, ...] = ()
    latitude: Annotated[float, Interval(ge=-90, le=90)] | None = None
    longitude: Annotated[float, Interval(ge=-180, le=180)] | None = None
    heading: Annotated[float, Interval(ge=-360, le=360)] | None = None
    field_of_view: Annotated[float, Interval(gt=0, lt=180)] | None = None

    def __post_init__(self) -> None:
        for first, second in (("latitude", "longitude"), ("heading", "field_of_view")):
            if (getattr(self, first) is None) != (getattr(self, second) is None):
                raise InputError(f"a camera needs both {first} and {second}, or neither")
        for mask in self.masks:
            values = [value for part in mask for value in (part if isinstance(part, tuple) else [part])]
            if max(values) <= 1:
                raise InputError(f"the mask {mask} looks like shares of the frame; give it in pixels")


@dataclass(kw_only=True)
class WatchConfig(DetectorOptions, AlarmOptions):
    """Watch cameras, and raise one alarm for each fire."""

    sources: Sequence[Path | str] = option(
        (), "videos, folders of frames, and RTSP, RTMP, HTTP or snapshot addresses", positional=True, secret=True
    )
    cameras: Sequence[CameraConfig] = option((), "sources with their own settings", file_only=True)
    classes: Sequence[str] = option((), "alarm only on these classes")
    follow: bool = option(False, "follow folders as they grow, instead of replaying them")
    interval: Positive | None = option(None, "the seconds between frames of a time-lapse, or between snapshots (10)")
    zone: Zone | None = option(None, "the time zone of times that have no offset (default: this machine's)")
    max_fps: Positive = option(5, "the most frames a second to search, for each camera")
    blind_seconds: Positive | None = option(None, "the silence that makes a camera blind (default: 5 frames, or 30 s)")
    webhook: str | None = option(None, "an address to POST each event to", secret=True)
    heartbeat_seconds: Positive = option(60, "the time between heartbeats")
    drain_seconds: NonNegative = option(20, "how long to keep trying the webhook once the sources have ended")
    evidence_mb: NonNegative = option(1000, "the cap on evidence images; the oldest go first")
    out: Location | None = option(None, "where a restart carries on (default: runs/watch, or a new runs/replay)")

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.sources and not self.cameras:
            raise InputError("give sources before --weights, or `cameras` in a --config file")
        if self.webhook is not None and not self.webhook.lower().startswith(("http://", "https://")):
            raise InputError("--webhook must start with http:// or https://")

    def all_cameras(self) -> list[CameraConfig]:
        """Each with the shared settings filled in."""
        shared = [field.name for field in dataclasses.fields(CameraConfig) if hasattr(self, field.name)]
        return [
            dataclasses.replace(
                camera, **{name: getattr(self, name) for name in shared if getattr(camera, name) is None}
            )
            for camera in (*(CameraConfig(source=source) for source in self.sources), *self.cameras)
        ]
