import json
import os
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageEnhance

from firesmoke.cli import main
from firesmoke.data.formats.recognise import read_dataset
from firesmoke.data.holdout import hold_out
from tests.helpers import ROW, picture, write


def labelled(path, seed):
    write(path.with_suffix(".txt"), f"0 {ROW}")
    return picture(path, seed=seed)


def test_audit_counts_and_finds_leaks(tmp_path, capsys):
    root = tmp_path / "set"
    for index in range(12):
        labelled(root / ("train" if index < 8 else "val") / f"{index}.jpg", index)
    labelled(root / "val/copy.jpg", 1)
    next_frame = Image.open(root / "train/2.jpg").crop((2, 1, 200, 100)).resize((400, 200))
    ImageEnhance.Brightness(next_frame).enhance(0.9).save(labelled(root / "val/next.jpg", 0), quality=40)
    write(root / "train/3.txt", "")
    write(root / "train/4.txt", "1 0.5 0.5 0.004 0.5")
    write(root / "classes.txt", "Fire\nSmoke")

    assert main(["audit", str(root), "--json", "audit.json", "--out", "page"]) == 0
    findings = json.loads(Path("audit.json").read_text())
    expected = {"images": 8, "clear": 1, "unlabelled": 0, "boxes": {"fire": 6, "smoke": 1}, "tiny": 1}
    assert findings["splits"]["train"] == expected | {"sizes": {"small": 1, "medium": 6, "large": 0}}
    leaks = [
        (*map(os.path.basename, (leak["image"], leak["resembles"])), leak["duplicate"])
        for leak in findings["leaks"]["val in train"]
    ]
    assert leaks == [("copy.jpg", "1.jpg", True), ("next.jpg", "2.jpg", False)]
    assert "2 of 6 val images (33%) leak" in capsys.readouterr().out

    write(root / "train/5.txt", f"\n7 {ROW}")
    assert main(["audit", str(root)]) == 2
    assert "5.txt:2: class 7" in capsys.readouterr().err


@pytest.mark.parametrize("kind", ["duplicates", "sequences", "roboflow"])
def test_a_held_out_split_keeps_groups_whole(kind, tmp_path, caplog):
    for group, member in np.ndindex(10, 4):
        name = {
            "duplicates": f"{member}-g{group}",
            "sequences": f"g{group}/{member}",
            "roboflow": f"g{group}.rf.{member}",
        }[kind]
        labelled(tmp_path / f"{name}.jpg", group if kind == "duplicates" else 4 * group + member)
    cuts = []
    for _ in range(2):
        hold_out(dataset := read_dataset(tmp_path, ["fire"]))
        cuts.append(
            [[os.path.relpath(sample.path, tmp_path) for sample in dataset.splits[split]] for split in ("train", "val")]
        )
    train, val = ({name.partition("g")[2][0] for name in names} for names in cuts[0])
    assert (len(train), len(val), train & val) == (8, 2, set())
    assert cuts[0] == cuts[1]
    assert "8 of 40 images are held out" in caplog.text


def test_one_still_video_is_cut_in_time(tmp_path):
    for index in range(10):
        labelled(tmp_path / f"{index}.jpg", 0)
    hold_out(dataset := read_dataset(tmp_path, ["fire"]))
    assert [os.path.basename(sample.path) for sample in dataset.splits["val"]] == ["8.jpg", "9.jpg"]
