import os

import pytest

from firesmoke import InputError
from firesmoke.data.formats.recognise import read_dataset
from firesmoke.data.reading import read_datasets, require_sound
from tests.helpers import BOX, ROW, coco_json, picture, voc_xml, write


def summary(dataset):
    """By split and file name, each box's class and corners."""
    require_sound([dataset])
    return {
        split: {
            os.path.basename(s.path): [
                [dataset.classes[c], *box] for c, box in zip(s.labels, s.boxes.round(6).tolist(), strict=True)
            ]
            for s in samples
        }
        for split, samples in dataset.splits.items()
    }


def build(root, files):
    """Images get pixels; label files without text get one smoke box."""
    for name, text in files.items() if isinstance(files, dict) else ((name, None) for name in files):
        if name.lower().endswith((".jpg", ".png")) and text is None:
            picture(root / name)
        else:
            write(root / name, f"1 {ROW}\n" if text is None else text)
    return root


SMOKE = [["smoke", *BOX]]
BOTH = {"train": {"a.jpg": SMOKE}, "val": {"b.jpg": SMOKE}}
NAMES = ["fire", "smoke"]


@pytest.mark.parametrize(
    "text",
    [
        f"\ufeff1 {ROW}\r\n",
        f"\n\n  1 {ROW}  \n\n",
        f"1 {ROW}",
        f"1 {ROW}\r",
        "1\t0.5\t0.4\t0.4\t0.4",
        "1,0.5,0.4,0.4,0.4",
        "1, 0.5, 0.4, 0.4, 0.4",
        "1;0,5;0,4;0,4;0,4",
        "1 0,5 0,4 0,4 0,4",
        "1.0 5e-1 4E-01 .4 +0.4",
        f"1 {ROW} 0.87",
        "1 0.3 0.2 0.7 0.3 0.5 0.6",
        f"1 {ROW}\r\n".encode("utf-16"),
    ],
)
def test_rows_as_people_save_them(text, tmp_path):
    assert summary(read_dataset(build(tmp_path, {"a.jpg": None, "a.txt": text}), NAMES)) == {"train": {"a.jpg": SMOKE}}


def test_polygons_among_boxes_and_overshoots(tmp_path):
    dataset = read_dataset(
        build(tmp_path, {"a.jpg": None, "a.txt": f"1 {ROW}\n0 -5e-7 0 1.03 0 0.5 0.5\n0 .5 .5 0 0"}), NAMES
    )
    assert summary(dataset)["train"]["a.jpg"] == [*SMOKE, ["fire", 0, 0, 200, 50]]
    assert list(dataset.findings.repairs.values()) == [1, 1]


@pytest.mark.parametrize(
    "files",
    [
        ["images/train/a.jpg", "labels/train/a.txt", "images/val/b.jpg", "labels/val/b.txt"],
        ["train/images/a.jpg", "train/labels/a.txt", "valid/images/b.jpg", "valid/labels/b.txt"],
        ["Train/a.jpg", "Train/A.TXT", "validation/b.jpg", "validation/b.txt"],
        ["images/train2017/a.jpg", "labels/train2017/a.txt", "images/val2017/b.jpg", "labels/val2017/b.txt"],
        {
            "images/a.jpg": None,
            "images/b.jpg": None,
            "labels/a.txt": None,
            "labels/b.txt": None,
            "train.txt": "./images/a.jpg\n",
            "val.txt": "C:\\old\\images\\b.jpg\r\n",
        },
    ],
)
@pytest.mark.parametrize("parent", ["set", "images/set", "images", "train/my set [1]"])
def test_layouts(files, parent, tmp_path):
    assert summary(read_dataset(build(tmp_path / parent, files), NAMES)) == BOTH


@pytest.mark.parametrize("part", ["valid", "valid/images"])
def test_a_part_of_a_dataset_keeps_its_labels_and_names(part, tmp_path):
    build(tmp_path, ["train/images/a.jpg", "train/labels/a.txt", "valid/images/b.jpg", "valid/labels/b.txt"])
    write(tmp_path / "data.yaml", "names: [fire, smoke]")
    assert summary(read_dataset(tmp_path / part)) == {"val": BOTH["val"]}


@pytest.mark.parametrize("stem", ["a.b_jpg.rf.1", "my [1] (2)", "incêndio", "山火", "train", "readme"])
def test_file_names(stem, tmp_path):
    build(tmp_path, [f"images/{stem}.JPG", f"labels/{stem}.txt"])
    assert summary(read_dataset(tmp_path, NAMES)) == {"train": {f"{stem}.JPG": SMOKE}}


def test_clutter_is_ignored_and_classes_txt_names(tmp_path):
    clutter = dict.fromkeys(
        ["README.txt", ".DS_Store", "images/._a.jpg", "images/Thumbs.db", "labels.cache", "labels/todo.txt"],
        "some words",
    )
    build(
        tmp_path,
        {
            "images/a.jpg": None,
            "images/b.jpg": None,
            "labels/a.txt": None,
            "labels/classes.txt": "Fire\r\nSmoke\r\n",
            **clutter,
        },
    )
    assert summary(read_dataset(tmp_path)) == {"train": {"a.jpg": SMOKE, "b.jpg": []}}


@pytest.mark.parametrize(
    "text",
    [
        "train: ../train/images\nval: ../valid/images\ntest: ../test/images\nnc: 2\nnames: ['fire', 'smoke']",
        "path: /home/someone/data\ntrain: train/images\nval: valid/images\ntest:\nnames:\n  1: smoke\n  0: no",
        "\ufefftrain: D:\\sets\\fire\\train\\images\r\nvalid: .\\valid\\images\\\r\nnames:\r\n\t- fire\r\n\t- Smoke",
        "train:\xa0Train/Images\nval: VALID\nnames: [fire, smoke]",
        "train: [train]\nval: valid\nnames: {0: fire, 1: smoke}",
    ],
)
@pytest.mark.parametrize("target", ["", "data.yaml"])
def test_data_yaml(text, target, tmp_path):
    root = build(
        tmp_path / "set", ["train/images/a.jpg", "train/labels/a.txt", "valid/images/b.jpg", "valid/labels/b.txt"]
    )
    picture(tmp_path / "train/images/decoy.jpg")
    write(root / "data.yaml", text)
    assert summary(read_dataset(root / target)) == BOTH


def test_a_yaml_file_kept_away_from_its_data(tmp_path):
    root = build(tmp_path / "set", ["images/train/a.jpg", "labels/train/a.txt", "images/val/b.jpg", "labels/val/b.txt"])
    settings = write(
        tmp_path / "configs/fire.yaml", f"path: {root}\ntrain: images/train\nval: images/val\nnames: [fire, smoke]"
    )
    assert summary(read_dataset(settings)) == BOTH


def d_fire(root):
    return build(
        root,
        {
            f"{s}/{name}": text
            for s in ("train", "test")
            for name, text in {
                "images/a.jpg": None,
                "labels/a.txt": f"0 {ROW}",
                "images/b.jpg": None,
                "labels/b.txt": "",
            }.items()
        },
    )


def test_d_fire_needs_names(tmp_path):
    with pytest.raises(InputError, match="--classes"):
        require_sound(read_datasets([d_fire(tmp_path)]))
    assert summary(read_datasets([tmp_path], ["smoke", "fire"])[0])["test"] == {"a.jpg": SMOKE, "b.jpg": []}


def test_fasdd(tmp_path):
    root, expected = tmp_path / "FASDD_CV", {"train": {"a.jpg": [["fire", *BOX]]}}
    build(
        root,
        {
            "images/a.jpg": None,
            "annotations/YOLO_CV/labels/a.txt": f"0 {ROW}",
            "annotations/YOLO_CV/train.txt": "./images/a.jpg",
        },
    )
    assert summary(read_dataset(root, NAMES)) == expected
    with pytest.raises(InputError, match="orders may differ"):
        read_datasets([root, d_fire(tmp_path / "d")], NAMES)

    write(root / "annotations/COCO_CV/Annotations/train.json", coco_json())
    build(root / "annotations/VOC_CV", {"Annotations/a.xml": voc_xml(), "ImageSets/Main/train.txt": "a"})
    for copy in ("YOLO_CV", "COCO_CV", "VOC_CV", "COCO_CV/Annotations/train.json"):
        dataset = read_dataset(root / "annotations" / copy, NAMES)
        assert (summary(dataset), dataset.format) == (expected, copy.split("_")[0])
    fasdd, other = read_datasets([root, tmp_path / "d"], ["smoke", "fire"])
    assert (summary(fasdd), summary(other)["train"]["a.jpg"]) == (expected, SMOKE)


def test_a_missing_label_file_is_clear_only_without_empty_ones(tmp_path):
    build(tmp_path, ["train/a.jpg", "train/a.txt", "train/b.jpg", "val/c.jpg", "val/d.jpg", "test/e.jpg"])
    write(tmp_path / "val/c.txt", "")
    dataset = read_dataset(tmp_path, NAMES)
    assert summary(dataset) == {"train": {"a.jpg": SMOKE, "b.jpg": []}, "val": {"c.jpg": []}}
    assert dataset.findings.unlabelled == {"val": 1, "test": 1}


@pytest.mark.parametrize("names_at", ["classes.txt", "val/classes.txt"])
def test_a_part_counts_only_its_own_unlabelled_images(names_at, tmp_path):
    for split in ("train", "val"):
        build(tmp_path / split, {"a.jpg": None, "a.txt": "", "b.jpg": None})
    write(tmp_path / names_at, "fire")
    assert read_dataset(tmp_path / "val").findings.unlabelled == {"val": 1}


def test_every_fault_is_listed_and_makes_no_negative(tmp_path):
    rows = [
        f"1.5 {ROW}",
        f"2 {ROW}",
        "0 nan 0.5 0.1 0.1",
        "0 100 40 80 40",
        "0 0.5 0.5",
        f"fire {ROW}",
        "0 .5 .5 -.1 .1",
    ]
    build(
        tmp_path,
        {
            "a.jpg": None,
            "a.txt": "\n".join(rows),
            "b.jpg": None,
            "b.txt": "0 .5 .5 0 0",
            "c.jpg": None,
            "c.txt": b"\xff\xe9",
        },
    )
    dataset = read_dataset(tmp_path, NAMES)
    causes = ["whole number", "outside the 2 names", "finite", "pixels", "found 3 values", "finite", "negative"]
    for line, (fault, cause) in enumerate(zip(dataset.findings.faults, causes, strict=False), 1):
        assert f"a.txt:{line}:" in fault and cause in fault
    assert "c.txt:1: not Unicode" in dataset.findings.faults[7]
    assert list(dataset) == []


@pytest.mark.parametrize("label", ["labels/IMG_b.txt", "labels/b.jpg.txt"])
def test_broken_pairing(label, tmp_path):
    with pytest.raises(InputError, match="pairing is broken"):
        summary(read_dataset(build(tmp_path, ["images/a.jpg", "labels/a.txt", "images/b.jpg", label]), NAMES))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("names: [fire\ntrain: x", r"data\.yaml:2: broken YAML"),
        ("a: &a [x, x]\nb: &b [*a, *a]\nnames: *b", "aliases are refused"),
        ("names: {0: fire, 0: smoke}", "appears twice"),
        ("names: {1: fire, 2: smoke}", "count from 0"),
        ("nc: 3\nnames: [fire, smoke]", "`nc` is 3"),
        ("train: nowhere\nnames: [fire, smoke]", "nowhere does not exist"),
    ],
)
def test_wrong_yaml(text, message, tmp_path):
    with pytest.raises(InputError, match=message):
        summary(read_dataset(build(tmp_path, {"a.jpg": None, "a.txt": None, "data.yaml": text})))


def test_a_label_file_over_the_limit_is_not_read(tmp_path):
    os.truncate(build(tmp_path, ["a.jpg", "a.txt"]) / "a.txt", 10**9 + 1)
    with pytest.raises(InputError, match="limit of 1 GB"):
        summary(read_dataset(tmp_path, NAMES))


@pytest.mark.parametrize("labels", ["a.json", "_annotations.csv"])
def test_labels_of_another_format_do_not_pass_for_clear_images(labels, tmp_path):
    with pytest.raises(InputError, match="not YOLO text"):
        read_dataset(build(tmp_path, {"a.jpg": None, labels: '{"shapes": []}'}))


def test_an_edit_takes_effect_and_nothing_is_written(tmp_path):
    read_dataset(build(tmp_path, ["a.jpg", "a.txt"]), NAMES)
    write(tmp_path / "a.txt", f"0 {ROW}\n")
    assert summary(read_dataset(tmp_path, NAMES))["train"]["a.jpg"] == [["fire", *BOX]]
    assert sorted(os.listdir(tmp_path)) == ["a.jpg", "a.txt"]


def test_classes_are_dropped_and_renamed(tmp_path):
    build(tmp_path, {"a.jpg": None, "a.txt": f"0 {ROW}\n1 {ROW}\n2 {ROW}", "classes.txt": "flame\nsmoke\nperson"})
    for options in ({"classes": ["Fire"], "rename": ["flame=fire"]}, {"rename": ["flame=fire", "smoke=", "person="]}):
        assert summary(read_datasets([tmp_path], **options)[0])["train"]["a.jpg"] == [["fire", *BOX]]
    with pytest.raises(InputError, match="no class smok;"):
        read_datasets([tmp_path], ["smok"])


def test_a_folder_called_test_does_not_drag_in_its_neighbours(tmp_path):
    build(tmp_path, {"test/a.jpg": None, "other/b.jpg": None, "other/b.txt": "nonsense"})
    assert summary(read_dataset(tmp_path / "test")) == {"test": {"a.jpg": []}}


def test_spellings_of_one_class_are_one_class(tmp_path):
    build(tmp_path, {"a.jpg": None, "a.txt": None, "classes.txt": "Fume\u0301e\xa0blanche\0\nfumée blanche"})
    assert read_datasets([tmp_path])[0].classes == ("fumée blanche",)
