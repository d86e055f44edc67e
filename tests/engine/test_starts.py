"""Pretrained backbones, teachers and the starter weights."""

import csv
import json

import pytest
import safetensors.torch
import timm
import torch

from firesmoke import Detector, InputError
from firesmoke.cli import main
from firesmoke.engine import EvaluateConfig, evaluate, train
from firesmoke.engine.depthwise import train_depthwise_in_fp32
from firesmoke.losses.criteria import build_criterion
from firesmoke.losses.distillation import Distillation
from firesmoke.losses.targets import Targets
from firesmoke.models import build_model
from firesmoke.models.card import STARTER_FILE
from firesmoke.models.weights import load_network
from tests.helpers import quick

BACKBONE = "mobilenetv4_conv_small_035"


@pytest.fixture
def classifier(tmp_path, monkeypatch):
    """A file of timm's weights. Nothing may be fetched."""
    monkeypatch.setattr("timm.models._builder.load_state_dict_from_hf", lambda *_, **__: pytest.fail("a download"))
    model = timm.create_model(BACKBONE).eval()
    safetensors.torch.save_file(model.state_dict(), path := tmp_path / "classifier.safetensors")
    return model, path


def test_a_timm_backbone_computes_what_timm_does(classifier, caplog):
    model, path = classifier
    backbone, images = build_model("edge-n", 2, backbone=f"timm/{BACKBONE}").backbone.eval(), torch.rand(1, 3, 64, 96)
    backbone.load_pretrained(path)
    mean, std = (torch.tensor(model.pretrained_cfg[name])[:, None, None] for name in ("mean", "std"))
    expected = model.forward_intermediates((images - mean) / std, intermediates_only=True)[2:4]
    assert all(map(torch.allclose, backbone(images), expected))
    assert "Unexpected keys" not in caplog.text


def test_training_from_a_local_file_and_reopening_without_it(classifier, few_scenes):
    model, path = classifier
    run = train(quick([few_scenes], backbone=f"timm/{BACKBONE}", backbone_weights=path, backbone_lr=0))
    path.unlink()
    assert torch.equal(load_network(run.last)[0].backbone.body.conv_stem.weight, model.conv_stem.weight)
    again = train(quick([few_scenes], weights=run.last))
    assert not torch.equal(load_network(again.last)[0].backbone.body.conv_stem.weight, model.conv_stem.weight)
    assert Detector.load(again.best)(next(few_scenes.glob("val/*.jpg")), 0).boxes.shape[1] == 4


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"backbone": "resnet18"}, "written timm/NAME"),
        ({"backbone": "timm/hf-hub:timm/resnet18.a1_in1k"}, "timm has no model"),
        ({"backbone": "timm/resnet18.nonsense"}, "cannot be loaded"),
        ({"backbone": "timm/vit_tiny_patch16_224"}, "has strides"),
        ({"backbone": "timm/resnet10t", "backbone_weights": "absent.pth"}, "no such weights file"),
        ({"backbone_weights": "none"}, "needs --backbone timm/NAME"),
        ({"motion": True, "weather": 0.5}, "work on colours"),
        ({"tile": 64, "mosaic": 0.9}, "cannot go with --tile"),
    ],
)
def test_senseless_starts_are_refused(few_scenes, settings, message):
    with pytest.raises(InputError, match=message):
        train(quick([few_scenes], **settings))


@pytest.mark.parametrize("model", ["edge-n", "yolov5-n"])
def test_a_teachers_box_counts_by_its_score(model):
    def labels(count, confidence=1.0):
        boxes, zeros = torch.tensor([[8.0, 8, 40, 56]])[:count], torch.zeros(count, dtype=torch.long)
        return Targets(boxes, zeros, zeros, torch.ones(2, 2, dtype=torch.bool), confidence)

    torch.manual_seed(0)
    network = build_model(model, 2)
    maps, criterion = network(torch.rand(2, 3, 64, 64)), Distillation(build_criterion(network.head, "ciou"))
    sure, nothing = (criterion(maps, labels(1), labels(1, torch.tensor([score]))) for score in (1.0, 0.0))
    assert sure["teacher"].item() == pytest.approx(
        sum(v.item() for k, v in sure.items() if k not in ("teacher", "plain_iou"))
    )
    assert nothing["teacher"].item() == pytest.approx(criterion(maps, labels(1), labels(0))["teacher"].item())


def test_distilling_from_an_ensemble_of_both_families(smoke_run, wsb_run, few_scenes):
    run = train(quick([few_scenes], teacher=[smoke_run.best, wsb_run.best]))
    with open(run.folder / "history.csv") as file:
        assert float(next(csv.DictReader(file))["loss_teacher"]) > 0


def test_predict_works_with_no_weights_and_detector_json_names_the_starter(few_scenes, tmp_path):
    assert STARTER_FILE.stat().st_size < 8e6
    assert main(["predict", str(few_scenes / "val"), "--out", str(tmp_path / "found")]) == 0
    evaluate(EvaluateConfig(data=few_scenes, weights=["starter"], out=tmp_path))
    assert json.loads((tmp_path / "detector.json").read_text())["weights"] == "starter"
    assert Detector.load(tmp_path / "detector.json").classes == ("fire", "smoke")


def test_fine_tuning_the_starter(few_scenes):
    run = train(quick([few_scenes], weights="starter", lr=1e-9))
    old, new = (load_network(path)[0].backbone.stem.conv.weight for path in (STARTER_FILE, run.last))
    assert torch.allclose(old, new, atol=1e-6)
    assert train(quick([few_scenes], resume=run.folder, weights="starter", lr=1e-9)).metrics


@pytest.mark.parametrize(("kernel", "stride", "is_exact"), [(5, 1, True), (3, 2, True), (3, 1, False)])
def test_only_the_slow_depthwise_convolutions_train_in_fp32(kernel, stride, is_exact):
    conv, x = torch.nn.Conv2d(8, 8, kernel, stride, groups=8), torch.randn(2, 8, 9, 9).bfloat16()
    (exact,) = torch.autograd.grad(conv(x.float()).sum(), conv.weight)
    train_depthwise_in_fp32(conv)
    with torch.autocast("cpu", torch.bfloat16):
        output = conv(x)
    assert output.dtype == torch.bfloat16
    assert torch.equal(torch.autograd.grad(output.sum(), conv.weight)[0], exact) == is_exact


def test_a_backbone_file_with_other_names_is_refused(classifier):
    model, path = classifier
    safetensors.torch.save_file({f"encoder.{name}": tensor for name, tensor in model.state_dict().items()}, path)
    with pytest.raises(InputError, match=r"lacks \d+ of its kernels, such as conv_stem\.weight"):
        build_model("edge-n", 2, backbone=f"timm/{BACKBONE}").backbone.load_pretrained(path)
