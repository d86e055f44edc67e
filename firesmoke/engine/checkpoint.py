"""Everything that a run needs to carry on, in one safetensors file."""

import json
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch

from firesmoke.engine.clock import Position
from firesmoke.errors import InputError
from firesmoke.models.card import Card
from firesmoke.models.weights import load_tensors, save_tensors


def save_checkpoint(path: Path, parts: Mapping[str, Any], position: Position, card: Card) -> None:
    """`parts` have a `state_dict` of tensors. Random state is not saved: it is derived from the seed and the step."""
    tensors = {f"{part}/{name}": tensor for part, owner in parts.items() for name, tensor in owner.state_dict().items()}
    tensors["progress"] = torch.frombuffer(
        bytearray(json.dumps(asdict(position), allow_nan=False).encode()), dtype=torch.uint8
    )
    save_tensors(path, tensors, card)


def load_checkpoint(path: Path, parts: Mapping[str, Any]) -> Position:
    tensors = load_tensors(path)
    try:
        for part, owner in parts.items():
            owner.load_state_dict(
                {key.partition("/")[2]: t for key, t in tensors.items() if key.startswith(f"{part}/")}
            )
        return Position(**json.loads(tensors["progress"].numpy().tobytes()))
    except (RuntimeError, KeyError, IndexError, ValueError) as error:
        raise InputError(f"{path}: the checkpoint does not fit the run's config.yaml or its plugins: {error}") from None
