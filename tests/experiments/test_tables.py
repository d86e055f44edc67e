import csv
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
import yaml
from scipy import stats

from experiments.tables.__main__ import main
from experiments.tables.rival import RivalDetector
from experiments.tables.study import Options, Study
from experiments.tables.summary import Gain, Line, gains
from experiments.tables.table import Rival, Row, read_table
from experiments.tables.writing import write_table
from firesmoke import engine
from firesmoke.data.frames import read_frame
from firesmoke.data.synthetic import write_scenes
from firesmoke.engine.trainer import Trainer
from tests.helpers import quick, write

TABLES = Path(__file__).parents[2] / "experiments/tables"
PLAIN = {"name": "plain", "train": {"model": "edge"}, "paper": {"AP": 0.5}}
PAIR = {"name": "pair", "fuse": ["plain", "plain"]}
FEW_BOXES = {"box_batch_size_per_image": 8, "rpn_post_nms_top_n_test": 8}
RIVAL = {"model": "fasterrcnn_mobilenet_v3_large_320_fpn", "lr": 1e-4, "options": FEW_BOXES}


def table_file(*rows, recipe="batch_size: 4"):
    write(Path("recipe.yaml"), recipe)
    budget = {"recipe": "recipe.yaml", "scale": "n", "image_size": 64, "epochs": 1, "seeds": [0]}
    content = {"title": "Trial", "data": "none", "metric": "AP", "rows": list(rows), "budgets": {"tiny": budget}}
    return write(Path("trial.yaml"), yaml.safe_dump(content))


def study_of(path, data, **options):
    return Study(read_table(path), Options(table=path, data=data, **options))


def line(name, values, **row):
    runs = [dict.fromkeys(["AP", "AP50", "AP75", "APS", "APM", "AP50_small", "AP50_medium"], value) for value in values]
    rest = {"APL": None, "AP50_large": None, "AP50_small_large": None, "parameters": 2e6, "GFLOPs": 1.5, "ms": 4.0}
    return Line(Row(name, **{"train": {"model": "edge"}} | row), [run | rest for run in runs])


def test_a_table_resumes_trains_each_member_once_and_reports_on_test(monkeypatch):
    def counted_fit(trainer):
        seeds.append(trainer.config.seed)
        if len(seeds) == 2:
            raise KeyboardInterrupt
        fit(trainer)

    def noted_evaluate(config):
        asked.append(config)
        return evaluate(config) | {"AP": len(asked) / 10}

    seeds, asked, fit, evaluate = [], [], Trainer.fit, engine.evaluate
    monkeypatch.setattr(Trainer, "fit", counted_fit)
    monkeypatch.setattr(engine, "evaluate", noted_evaluate)
    data = write_scenes(Path("data"), {"train": 4, "val": 2, "test": 2}, seed=1)
    arguments = [str(table_file(PLAIN, PAIR, {"name": "rival", "rival": RIVAL})), "--data", str(data)]
    assert [main(arguments) for _ in range(3)] == [130, 0, 0]

    assert seeds == [0, 1, 1]
    assert [config.split for config in asked] == ["test"] * 3
    assert [Path(path).parts[-2:] for path in asked[1].weights] == [(f"seed{n}", "best.safetensors") for n in (0, 1)]
    assert asked[1].fusion_rule == "avg" and asked[2].detections
    with open("runs/tables/trial/table.csv") as file:
        plain, pair, rival = csv.DictReader(file)
    assert [row["AP"] for row in (plain, pair, rival)] == ["0.1", "0.2", "0.3"]
    assert int(pair["parameters"]) == 2 * int(plain["parameters"]) and float(rival["ms"]) > 0
    assert len(json.loads(Path("runs/tables/trial/scores.json").read_text())) == 3


def test_a_run_is_reused_only_for_the_same_settings_and_labels(few_scenes):
    def key(data=few_scenes, row=PLAIN, recipe="lr: 0.01", **options):
        study = study_of(table_file(row, recipe=recipe), data, **options)
        return study.key(study.rows["plain"], 0)

    copy = shutil.copytree(few_scenes, "moved")
    assert key() == key(copy) == key(device="cpu") == key(recipe="lr: 1e-2")
    write(Path(copy, "val/0000.txt"), "0 0.5 0.5 0.1 0.1")
    other_loss = PLAIN | {"train": {"model": "edge", "box_loss": "giou"}}
    assert len({key(), key(copy), key(epochs=2), key(recipe="lr: 0.02"), key(row=other_loss)}) == 5


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"train": {"model": "edge", "epochs": 5}}, "sets epochs, which all rows share"),
        ({"train": {"model": "edge", "colour": 5}}, "unknown setting colour"),
        ({"train": {"model": "yolov5", "dfl_bins": 8}}, "dfl_bins makes no sense"),
        ({"train": {"model": "yolov8-n"}}, "unknown model"),
        ({"fuse": ["plain", "absent"]}, "not absent"),
        ({}, "exactly one of"),
        ({"name": "plain", "train": {"model": "edge"}}, "the same name"),
        ({"train": {"model": "edge"}, "paper": {"AP": 76.1}}, "less than or equal to 1"),
    ],
)
def test_a_wrong_row_is_refused_before_any_training(row, message, few_scenes, capsys):
    assert main([str(table_file(PLAIN, {"name": "last"} | row)), "--data", str(few_scenes)]) == 2
    assert message in capsys.readouterr().err and not Path("runs").exists()


@pytest.mark.parametrize(("name", "claimed"), [("smoke", 0.033), ("ensemble", 0.037)])
@pytest.mark.parametrize("budget", ["short", "full"])
def test_the_papers_tables_load_and_hold_their_headline_gains(name, claimed, budget, few_scenes):
    study = study_of(TABLES / f"{name}.yaml", few_scenes, budget=budget)
    found = gains([Line(row, []) for row in study.rows.values()], study.table.metric)
    assert found[6].claimed == pytest.approx(claimed)
    assert all(len(study.budget.seeds_of(row)) == 3 for row in study.rows.values() if row.main)


@pytest.mark.parametrize("seed", range(5))
def test_margins_are_students(seed):
    rng = np.random.default_rng(seed)
    base, other = (rng.normal(0.2, 0.01, rng.integers(2, 6)).tolist() for _ in range(2))
    wild = line("fused", [0.0, 1.0], train={}, fuse=("base", "other"))
    gain = gains([line("base", base), line("other", other), wild], "AP")[1]
    interval = stats.ttest_ind(other, base).confidence_interval(0.95)
    assert (gain.measured - gain.margin, gain.measured + gain.margin) == pytest.approx(tuple(interval))


def test_verdicts():
    cases = [(0.02, 0.01, None), (-0.02, 0.01, 0.03), (0.005, 0.01, 0.01), (0.005, 0.01, 0.03), (0.5, None, None)]
    expected = ["better", "worse", "within noise", "within noise, below the paper's", "needs more seeds"]
    assert [Gain(*case).verdict for case in cases] == expected


def test_every_format_shows_the_figures_and_keeps_names_as_text():
    name = r"=A1|<b> 50% $\x$ & a_b"
    lines = [line("base", [0.1, 0.2, 0.3], paper={"AP": 0.7}), line(name, [0.25], paper={"AP": 0.73}), line("new", [])]
    text = write_table(Path(), read_table(table_file(PLAIN)), lines, "")
    assert "| base | 3 | 20.0 ± 10.0 |" in text and "| n/a | 2.00 | 1.50 | 4.0 ± 0.0 |" in text
    assert r"| =A1\|\<b\> 50% \$\\x\$ \& a_b | 25.0 (73.0) | +5.0 ± 49.7 | +3.0 | within noise |" in text
    assert (
        r"=A1\textbar{}\textless{}b\textgreater{} 50\% \$\textbackslash{}x\$ \& a\_b &" in Path("table.tex").read_text()
    )
    with open("table.csv", newline="") as file:
        base, odd, new = csv.DictReader(file)
    assert (base["AP_sd"], odd["row"], odd["AP_paper"], odd["APL"], new["seeds"]) == (
        "0.1",
        f"'{name}",
        "0.73",
        "",
        "0",
    )
    assert Path("gains.png").read_bytes().startswith(b"\x89PNG")


def test_the_rivals_boxes_return_to_the_pictures_own_pixels_and_classes(monkeypatch):
    def detect(images):
        assert images.shape == (1, 32, 64, 3)
        return [{"boxes": torch.tensor([[8.0, 4, 32, 16]]), "scores": torch.tensor([0.9]), "labels": torch.tensor([2])}]

    detector = RivalDetector(Rival(**RIVAL), quick(["demo"]), ("fire", "smoke"))
    monkeypatch.setattr(detector, "run", detect)
    found = detector(read_frame(np.zeros((320, 640, 3), np.uint8)))
    assert (found.boxes.tolist(), found.classes.tolist()) == ([[80, 40, 320, 160]], ["smoke"])
