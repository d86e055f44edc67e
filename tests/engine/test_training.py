import csv
import json
import os
import shutil
import time

import pytest
import torch

from firesmoke import Detector, InputError
from firesmoke.config import TrainConfig
from firesmoke.data.synthetic import write_scenes
from firesmoke.data.view import View
from firesmoke.engine import EvaluateConfig, evaluate, train
from firesmoke.engine.average import WeightAverage
from firesmoke.engine.clock import Clock, Position
from firesmoke.engine.muon import orthogonalise
from firesmoke.engine.optimiser import Optimiser
from firesmoke.engine.training_data import prepare_data
from firesmoke.errors import RunStoppedError
from firesmoke.models import build_model
from firesmoke.models.card import read_header
from firesmoke.models.weights import load_tensors, non_finite
from tests.helpers import ROW, picture, quick, write

NO_AUGMENTATION = dict.fromkeys(["mosaic", "zoom", "shift", "hue", "saturation", "brightness", "flip"], 0)


def test_overfits_eight_images(few_scenes, tmp_path):
    for split in ("train", "val"):
        shutil.copytree(few_scenes / "train", tmp_path / split)
    settings = {"classes": ["fire", "smoke"], "image_size": 96, "batch_size": 8, "epochs": 100, "validations": 1}
    run = train(quick([tmp_path], **settings, **NO_AUGMENTATION))
    assert run.metrics["AP50"] > 0.95 and run.metrics["AP"] > 0.7
    assert run.metrics["leaking_images"] == 8


@pytest.mark.parametrize("name", ["smoke_run", "wsb_run"])
def test_learns_and_evaluate_repeats_the_figures(name, request, scenes):
    run = request.getfixturevalue(name)
    metrics = evaluate(EvaluateConfig(data=scenes, weights=run.best, device="cpu"))
    assert metrics["AP50"] > 0.7
    for key in ("AP", "AP50", "precision", "recall", "threshold", "false_alarm_rate"):
        assert metrics[key] == pytest.approx(json.loads((run.folder / "metrics.json").read_text())[key], abs=1e-9)
    with open(run.folder / "history.csv") as file:
        assert max(float(row["AP"] or 0) for row in csv.DictReader(file)) == run.metrics["AP"]


def test_a_seed_reproduces_a_run(few_scenes):
    first, again, other = (train(quick([few_scenes], seed=seed, accumulate=2)).last.read_bytes() for seed in (1, 1, 2))
    assert first == again != other


def test_fine_tuning_to_other_classes(smoke_run, scenes):
    run = train(TrainConfig(data=[scenes], classes=["smoke"], weights=smoke_run.best, epochs=1, lr=1e-5, device="cpu"))
    card = read_header(run.best)[0]
    assert (card.classes, card.image_size, card.description.attention) == (("smoke",), 128, ("biformer",))
    assert run.metrics["AP50"] > 0.6


def test_fitted_anchors_travel_with_the_weights(tmp_path):
    for index in range(12):
        picture(tmp_path / f"{index}.jpg", seed=index)
        write(tmp_path / f"{index}.txt", f"0 0.5 0.5 {0.7 + index / 50} 0.04")
    anchors = load_tensors(train(quick([tmp_path], model="yolov5-n", classes=["smoke"])).best)["head.anchors"]
    assert (anchors[..., 0] / anchors[..., 1]).min() > 10


def test_datasets_merge_by_name(tmp_path):
    for name, classes in {"a": "smoke\nfire", "b": "Fire\nSmoke", "c": "smoke"}.items():
        write(tmp_path / name / "classes.txt", classes)
        for split in ("train", "val"):
            write(picture(tmp_path / name / split / "x.jpg").with_suffix(".txt"), f"0 {ROW}")
    picture(tmp_path / "false alarms/x.jpg")
    data = prepare_data(quick(sorted(tmp_path.iterdir())), View(64))
    assert [([data.classes[c] for c in s.labels], s.known) for s in data.train] == [
        (["smoke"], None),
        (["fire"], None),
        (["smoke"], ("smoke",)),
        ([], None),
    ]
    with pytest.raises(InputError, match="no boxes at all"):
        train(quick([tmp_path / "false alarms"], "out"))
    assert not os.path.exists("out")


def test_evaluate_scores_the_images_that_training_held_out(tmp_path, smoke_run):
    flat = write_scenes(tmp_path / "flat", {"all": 20})
    run = train(quick([flat]))
    assert evaluate(EvaluateConfig(data=flat, weights=run.best))["images"] == run.metrics["images"] < 8
    assert evaluate(EvaluateConfig(data=flat, weights=smoke_run.best))["images"] == 20


def test_2000_boxes_in_an_image(tmp_path):
    for split in ("train", "val"):
        rows = "\n".join(f"0 {0.1 + i % 50 / 62} {0.1 + i // 50 / 50} 0.1 0.1" for i in range(2000))
        write(picture(tmp_path / split / "x.jpg").with_suffix(".txt"), rows)
    assert train(quick([tmp_path], classes=["fire"])).metrics["objects"] == 2000


def test_a_new_run_never_overwrites(smoke_run, few_scenes):
    with pytest.raises(InputError, match="not empty"):
        train(quick([few_scenes], smoke_run.folder))
    with pytest.raises(InputError, match="--seed cannot change"):
        train(TrainConfig(resume=smoke_run.folder, epochs=12, seed=5))
    with pytest.raises(InputError, match="holds a training run"):
        evaluate(EvaluateConfig(data=few_scenes, weights=smoke_run.best, out=smoke_run.folder))
    assert Detector.load(smoke_run.best).threshold == smoke_run.metrics["threshold"]


def test_divergence_stops_and_saves_nothing_broken(few_scenes, tmp_path):
    with pytest.raises(RunStoppedError, match="diverged"):
        train(quick([few_scenes], tmp_path, optimizer="sgd", lr=1e8, epochs=6, checkpoint_seconds=0))
    assert not any(non_finite(load_tensors(path)) for path in tmp_path.glob("*.safetensors"))


def test_a_timed_run_completes_its_schedule_and_logs_to_tensorboard(few_scenes):
    run = train(quick([few_scenes], epochs=None, minutes=0.05, tensorboard=True))
    with open(run.folder / "history.csv") as file:
        last = list(csv.DictReader(file))[-1]
    assert float(last["lr"]) < 1e-4 and last["AP"]
    assert any((run.folder / "tensorboard").iterdir())


def test_the_clock_lands_on_time_whatever_steps_cost(monkeypatch):
    now, position, seen = 20.0, Position(validation_seconds=[10]), [0]
    monkeypatch.setattr(time, "monotonic", lambda: now)
    clock = Clock(position, 0, minutes=10, started=0, validation_batches=0)
    while position.progress < 1:
        now += (step := 0.2 if now < 200 else 1.5) + 30 * (position.updates == 50)
        clock.advance(1, step)
        seen.append(position.progress)
    assert 580 < now <= 590
    assert min(steps := torch.tensor(seen).diff()) > 0 and max(steps) < 0.01


def test_the_reference_schedule():
    config = TrainConfig(data=["x"], optimizer="sgd", warmup=0.1, accumulate=4)
    optimiser = Optimiser(build_model("wsb-n", 1), torch.nn.Identity(), config, torch.float32)
    optimiser.step(0.05)
    groups = optimiser.parts[0].param_groups
    assert [group["lr"] for group in groups] == pytest.approx([0.0047525, 0.0047525, 0.0547525])
    assert [group["weight_decay"] for group in groups] == [5e-4, 0, 0]
    assert groups[0]["momentum"] == pytest.approx(0.8685)
    assert (optimiser.rate(1), optimiser.batches(0), optimiser.batches(0.1)) == (pytest.approx(1e-4), 1, 4)


def test_an_fp16_overflow_in_one_layer_skips_the_whole_step():
    network = build_model("yolov8-n", 1)
    before = [parameter.clone() for parameter in network.parameters()]
    optimiser = Optimiser(network, torch.nn.Identity(), TrainConfig(data=["x"]), torch.float16)
    optimiser.scaler.scale(sum(parameter.sum() for parameter in network.parameters())).backward()
    network.backbone.stem.conv.weight.grad.fill_(torch.nan)
    optimiser.step(0.5)
    assert all(map(torch.equal, network.parameters(), before))


def test_the_reference_weight_average():
    network = torch.nn.Linear(1, 1, bias=False).requires_grad_(False)
    network.weight.fill_(1)
    average = WeightAverage(network, "reference")
    network.weight.fill_(0)
    average.update(2000)
    assert average.network.weight.item() == pytest.approx(0.9999 * 0.632121, abs=1e-6)


@pytest.mark.parametrize("shape", [(2, 16, 72), (1, 64, 24)])
def test_muon_approximates_the_orthogonal_factor(shape):
    matrices = torch.randn(shape, generator=torch.Generator().manual_seed(0))
    left, _, right = torch.linalg.svd(matrices, full_matrices=False)
    assert torch.linalg.matrix_norm(orthogonalise(matrices) - left @ right, 2).max() < 0.35
