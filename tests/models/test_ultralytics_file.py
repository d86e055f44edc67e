import os
from pathlib import Path

import pytest
import torch
from torch import nn

from firesmoke import Detector, InputError
from firesmoke.engine import train
from firesmoke.models import build_model
from firesmoke.models.ultralytics_file import counterparts
from firesmoke.models.weights import load_network
from tests.helpers import quick, write


class Trap:
    def __reduce__(self):
        return open, ("ran", "w")


class Blocked:
    def __reduce__(self):
        return os.mkdir, ("ran",)


def stand_in(network, path, edit=lambda model: None, **extra):
    """A pickled tree of modules under its names. `experiments/speed` checks those against the real package."""
    model, ours = nn.Module(), network.state_dict()
    parts = {key: [ours[name] for name in names] for key, names in counterparts(network).items()}
    for key, own in (parts | {"model.22.dfl.conv.weight": [torch.arange(16.0)]}).items():
        *folders, name = key.split(".")
        module = model
        for folder in folders:
            if folder not in module._modules:
                module.add_module(folder, nn.Module())
            module = module._modules[folder]
        module.register_buffer(name, torch.cat(own) if own[0].ndim else own[0])
    model.names = {0: "Smoke", 1: "fire"}
    edit(model)
    torch.save({"model": None, "ema": model, "train_args": {"imgsz": 64}, **extra}, path)
    return path


def test_the_tensors_come_back_and_nothing_runs(few_scenes):
    network = build_model("yolov8-n", 2)
    path = stand_in(network, Path("best.pt"), trap=Trap())
    imported, card = load_network(path)
    torch.testing.assert_close(imported.state_dict(), network.state_dict())
    assert (card.classes, card.image_size, card.gflops > 0) == (("smoke", "fire"), 64, True)
    assert train(quick([few_scenes], weights=path, model="smoke-n")).best.exists()
    assert not Path("ran").exists()


def test_other_files_are_refused():
    network = build_model("yolov8-n", 2)
    for path in (
        write(Path("empty.pt"), b""),
        stand_in(network, Path("blocked.pt"), trap=Blocked()),
        stand_in(network, Path("segment.pt"), lambda model: model.add_module("masks", nn.Linear(1, 1))),
        stand_in(network, Path("relu.pt"), lambda model: model.model._modules["0"].add_module("act", nn.ReLU())),
    ):
        with pytest.raises(InputError, match=f"{path}: not an Ultralytics YOLOv8"):
            Detector.load(path)
    assert not Path("ran").exists()
