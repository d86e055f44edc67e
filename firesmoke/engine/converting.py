"""From a network to ONNX and OpenVINO files, in fp32 or INT8."""

import copy
import io
import logging
import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from firesmoke.boxes import Array
from firesmoke.errors import RunStoppedError
from firesmoke.inference.exported import OPENVINO_FILE, to_planes
from firesmoke.models.card import METADATA_KEY, Card
from firesmoke.models.network import Network
from firesmoke.optional import optional_library

OPSET = 18
# The layers that INT8 leaves in floating point, as patterns of their names: fastest first, most exact last.
_SENSITIVE = r"biformer|attention|head\.(predict|\w+\.s\d+\.2)"
FLOAT_LAYERS = (
    _SENSITIVE,
    f"{_SENSITIVE}|stem|stages.s4",
    f"{_SENSITIVE}|stem|stages.s[48]|head|context",
    f"{_SENSITIVE}|backbone|head|context",
)
_FLOAT_OPERATIONS = ["MatMul", "MVN", "Multiply", "Divide", "Subtract", "Power", "ReduceMean", "ReduceSum", "Sigmoid"]


class _Decoding(nn.Module):
    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = network

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        return self.network.head.decode(self.network(images))


@contextmanager
def _quiet() -> Iterator[None]:
    """The converters warn about their own insides. Whether the result is right is checked afterwards."""
    previous = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(previous)


def to_onnx(network: Network, card: Card) -> Any:
    """The network with its decoding, for one image whose sides are any multiples of 32."""
    optional_library("onnxscript", "onnx")
    sides = {2: 32 * torch.export.Dim("rows", min=1), 3: 32 * torch.export.Dim("columns", min=1)}
    try:
        with _quiet():
            program = torch.onnx.export(
                _Decoding(network.fold()).eval().requires_grad_(False),
                (torch.rand(1, 3, 416, 352),),
                input_names=["images"],
                output_names=["boxes", "scores"],
                dynamic_shapes=(sides,),
                opset_version=OPSET,
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        raise RunStoppedError(f"torch cannot export this network: {error.__cause__ or error}") from None
    assert program is not None
    model = program.model_proto
    for node in model.graph.node:
        del node.metadata_props[:]  # stack traces, with this machine's paths
    model.metadata_props.add(key=METADATA_KEY, value=card.to_json())
    return model


def _decoding(model: Any) -> set[str]:
    """The names of an OpenVINO model's operations after the last convolutions."""
    found, waiting = set(), list(model.get_results())
    while waiting:
        node = waiting.pop()
        if "Convolution" not in node.get_type_name() and node.get_friendly_name() not in found:
            found.add(node.get_friendly_name())
            waiting += [value.get_node() for value in node.input_values()]
    return found


def _float_convolutions(model: Any, layers: str) -> list[str]:
    return [node.name for node in model.graph.node if node.op_type == "Conv" and re.search(layers, node.input[1])]


def write_onnx(model: Any, path: Path, calibration: Sequence[Array], float_layers: str) -> None:
    if not calibration:
        path.write_bytes(model.SerializeToString())
        return
    quantization = optional_library("onnxruntime.quantization", "onnx")
    feeds = ({"images": to_planes(image[None])} for image in calibration)

    class Reader:
        def get_next(self) -> dict[str, Array] | None:
            return next(feeds, None)

    with _quiet():
        quantization.quantize_static(
            copy.deepcopy(model),
            path,
            Reader(),
            op_types_to_quantize=["Conv"],
            per_channel=True,
            activation_type=quantization.QuantType.QUInt8,
            nodes_to_exclude=_float_convolutions(model, float_layers),
        )


def write_openvino(onnx_model: Any, folder: Path, calibration: Sequence[Array], float_layers: str) -> None:
    openvino = optional_library("openvino", "openvino")
    # Unlike read_model, this fuses SiLU into one operation, which INT8 convolutions can then absorb.
    model = openvino.convert_model(io.BytesIO(onnx_model.SerializeToString()))
    if calibration:
        with _quiet():
            nncf = optional_library("nncf", "openvino")
            convolutions = [f"{name}(/.*)?$" for name in _float_convolutions(onnx_model, float_layers)]
            model = nncf.quantize(
                model,
                nncf.Dataset(calibration, lambda image: to_planes(image[None])),
                preset=nncf.QuantizationPreset.MIXED,
                subset_size=len(calibration),
                ignored_scope=nncf.IgnoredScope(
                    sorted(_decoding(model)), convolutions, _FLOAT_OPERATIONS, validate=False
                ),
            )
    model.set_rt_info(
        next(entry.value for entry in onnx_model.metadata_props if entry.key == METADATA_KEY), METADATA_KEY
    )
    openvino.save_model(model, folder / OPENVINO_FILE, compress_to_fp16=False)
