"""Files of released format versions.

version-1.tar.xz is a `smoke-n` run that version 0.1.0 stopped halfway. To keep it small, each tensor repeats its first
values. `expected.json` holds what that version computed from it.
"""

import csv
import json
import shutil
import tarfile
from pathlib import Path

import pytest
import torch

from firesmoke import Detector
from firesmoke.engine import TrainConfig, train
from firesmoke.engine.trainer import Trainer
from firesmoke.models.weights import load_network, load_tensors


@pytest.fixture
def version_1():
    with tarfile.open(Path(__file__).parents[1] / "stored/version-1.tar.xz") as archive:
        archive.extractall(filter="data")
    return Path("run")


def test_version_1_weights_compute_the_same(version_1):
    with torch.no_grad():
        maps = load_network(version_1 / "best.safetensors")[0](torch.linspace(0, 1, 3 * 64 * 64).view(1, 3, 64, 64))
    expected = json.loads((version_1 / "expected.json").read_text())["map_means"]
    assert [level.double().abs().mean().item() for level in maps] == pytest.approx(expected, rel=0.01)
    detector = Detector.load(version_1 / "detector.json")
    assert (detector.classes, detector.threshold, detector.read_size) == (("fire", "smoke"), 0.001, 64)


def test_a_version_1_run_resumes_whole_and_with_its_own_recipe(version_1, few_scenes, monkeypatch):
    def checked_fit(trainer):
        now = {f"{part}/{k}": v for part, owner in trainer.learner.parts.items() for k, v in owner.state_dict().items()}
        assert now.keys() == stored.keys() - {"progress"} and all(torch.equal(now[k], stored[k]) for k in now)
        strengths = trainer._strengths(0.5)
        assert (strengths.weather, strengths.scale, strengths.mosaic, strengths.zoom) == (0, 1, 1, 0.5)
        assert trainer.learner.optimiser.peak == 0.006
        fit(trainer)

    stored, fit = load_tensors(version_1 / "checkpoint.safetensors"), Trainer.fit
    monkeypatch.setattr(Trainer, "fit", checked_fit)
    shutil.copytree(few_scenes, "scenes")
    train(TrainConfig(resume=version_1))
    with open(version_1 / "history.csv") as file:
        assert [float(row["epoch"]) for row in csv.DictReader(file)] == [1, 2]
