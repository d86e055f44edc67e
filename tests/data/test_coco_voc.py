import json
import random

import numpy as np
import pytest

from firesmoke import InputError
from firesmoke.data.formats.coco_results import write_results
from firesmoke.data.formats.recognise import read_dataset
from firesmoke.engine import EvaluateConfig, evaluate
from tests.data.test_yolo import build, summary
from tests.helpers import BOX, ROW, coco_json, detections, picture, voc_xml, write

FIRE = [["fire", *BOX]]


@pytest.mark.parametrize(
    ("fire", "smoke", "image", "parent"),
    [(0, 1, 0, []), (7, 3, "a-1", []), (1, 2, 5, [{"id": 0, "name": "Fire-Smoke"}])],
)
def test_coco_ids(fire, smoke, image, parent, tmp_path):
    content = {
        "images": [{"id": image, "file_name": "a.jpg"}],
        "categories": [
            *parent,
            *({"id": i, "name": name, "supercategory": "Fire-Smoke"} for i, name in ((fire, "Fire"), (smoke, "smoke"))),
        ],
        "annotations": [
            {"id": 0, "image_id": image, "category_id": fire, "bbox": [60, 20, 80, 40]},
            {"id": 1, "image_id": image, "category_id": smoke, "bbox": [0, 0, 30, 30]},
            {"id": 2, "image_id": image, "category_id": smoke, "bbox": [100, 0, 99, 99], "iscrowd": 1},
        ],
    }
    dataset = read_dataset(build(tmp_path / "set", {"valid/a.jpg": None, "valid/_annotations.coco.json": content}))
    found = detections([(120, 10, 130, 20, 0.9, 1), (*BOX, 0.8, 0), (0, 0, 30, 30, 0.7, 1)])
    write_results(tmp_path / "found.json", dataset.splits["val"], [found], dataset.category_ids["val"])
    written = json.loads((tmp_path / "found.json").read_text())
    assert [(entry["image_id"], entry["category_id"]) for entry in written] == [
        (image, smoke),
        (image, fire),
        (image, smoke),
    ]
    metrics = evaluate(EvaluateConfig(data=tmp_path / "set", detections=tmp_path / "found.json"))
    assert (list(metrics["classes"]), metrics["AP"]) == (["fire", "smoke"], 1)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_coco_namesakes_clear_and_unlisted_images(encoding, tmp_path):
    build(tmp_path, ["train2017/a.jpg", "val2017/a.jpg", "val2017/unlisted.jpg"])
    write(tmp_path / "annotations/instances_train2017.json", json.dumps(coco_json()).encode(encoding))
    write(tmp_path / "annotations/instances_val2017.json", coco_json(annotations=[]))
    dataset = read_dataset(tmp_path)
    assert summary(dataset) == {"train": {"a.jpg": FIRE}, "val": {"a.jpg": []}}
    assert [sample.path for sample in dataset] == [
        str(tmp_path / folder / "a.jpg") for folder in ("train2017", "val2017")
    ]
    assert dataset.findings.unlabelled == {"val": 1}
    assert summary(read_dataset(tmp_path / "train2017")) == {"train": {"a.jpg": FIRE}}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"images": [\n,]}', r"train\.json:2: broken JSON"),
        (coco_json(bbox=[1, 2, 3]), r"annotations\[0\]: bbox"),
        (coco_json(bbox=[1, 2, 3, float("nan")]), "nan is not a finite"),
        (coco_json(categories=[{"id": 5, "name": "fire"}]), "category_id 1 is not among"),
        (coco_json(images=[]), "image_id 1, which `images` lacks"),
        (coco_json(size=(400, 200)), "resized"),
    ],
)
def test_coco_faults(content, message, tmp_path):
    dataset = read_dataset(build(tmp_path, {"a.jpg": None, "train.json": content}))
    assert list(dataset) == []
    with pytest.raises(InputError, match=message):
        summary(dataset)


def test_results_for_unknown_images_and_categories_are_refused(tmp_path):
    results = [
        {"image_id": image, "category_id": category, "bbox": [0, 0, 1, 1], "score": 1}
        for image, category in ((9, 1), (1, 0))
    ]
    with pytest.raises(InputError, match=r"(?s)image_id 9 is not.*category_id 0 is not"):
        evaluate(
            EvaluateConfig(
                data=write(tmp_path / "val.json", coco_json()), detections=write(tmp_path / "r.json", results)
            )
        )


@pytest.mark.parametrize(
    "text",
    [
        voc_xml(size=(0, 0)),
        voc_xml(size=None, filename="other.png"),
        voc_xml([(" Fire\n", [60.0, "2e1", 140, 60], 0)]),
        ("<?xml version='1.0' encoding='utf-16'?>" + voc_xml()).encode("utf-16"),
        "\ufeff" + voc_xml().replace("\n", "\r\n"),
        voc_xml().replace("</bndbox>", "</bndbox><part><name>tip</name><bndbox><xmin>1</xmin></bndbox></part>"),
    ],
)
def test_voc_as_people_save_it(text, tmp_path):
    assert summary(read_dataset(build(tmp_path, {"a.jpg": None, "a.xml": text}))) == {"train": {"a.jpg": FIRE}}


def test_voc_with_image_sets(tmp_path):
    files = {f"JPEGImages/{name}.jpg": None for name in "abcd"} | {"Annotations/a.xml": voc_xml([("fire", BOX, 1)])}
    files |= {"Annotations/b.xml": voc_xml([]), "Annotations/d.xml": voc_xml()}
    files |= {
        "ImageSets/Main/train.txt": "a\nc\n",
        "ImageSets/Main/val.txt": "b\r\n",
        "ImageSets/Main/trainval.txt": "a\nb\nc",
    }
    dataset = read_dataset(build(tmp_path / "VOCdevkit/VOC2007", files).parent)
    assert summary(dataset) == {"train": {"a.jpg": FIRE}, "val": {"b.jpg": []}}
    assert dataset.splits["train"][0].difficult.tolist() == [True]
    assert dataset.findings.unlabelled == {"train": 1}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (voc_xml()[:-5], r"a\.xml:4: broken XML"),
        (voc_xml([("fire", [1, 2, "x", 4], 0)]), r"a\.xml:3: <xmax>"),
        ('<!DOCTYPE a [<!ENTITY a "aa"><!ENTITY b "&a;&a;">]>' + voc_xml(filename="&b;"), "entities are refused"),
    ],
)
def test_voc_faults(text, message, tmp_path):
    dataset = read_dataset(build(tmp_path, {"a.jpg": None, "a.xml": text}))
    assert list(dataset) == []
    with pytest.raises(InputError, match=message):
        summary(dataset)


SEEDS = {
    "a.txt": f"0 {ROW}\n1 0.1 0.1 0.5 0.2 0.3 0.9\n",
    "data.yaml": "path: .\ntrain: [.]\nnc: 2\nnames:\n  0: fire\n  1: smoke\n",
    "train.txt": "./a.jpg\n",
    "a.xml": voc_xml(),
    "train.json": json.dumps(coco_json(), indent=1),
}
NOISE = [
    "",
    "-",
    "nan",
    "1e999",
    "1e300",
    "9" * 400,
    "null",
    "[]",
    "{}",
    "true",
    '"x"',
    "[[1]]",
    "\0",
    "\n",
    ",",
    "<",
    "&",
    "*",
    ":",
    "é",
    " 7 ",
]


def mutate(text, rng):
    pieces = text.replace(">", "> ").replace("</", " </").split(" ")
    for index in rng.sample(range(len(pieces)), 1):
        keeps_its_end = pieces[index][len(pieces[index].rstrip(",\n")) :]
        pieces[index] = rng.choice(NOISE) + rng.choice([keeps_its_end, keeps_its_end, pieces[index]])
    return " ".join(pieces)[: rng.choice([None] * 9 + [rng.randrange(len(text))])]


@pytest.mark.parametrize("name", SEEDS)
def test_damaged_files_give_a_result_or_a_named_error(name, tmp_path):
    picture(tmp_path / "a.jpg")
    write(tmp_path / "a.txt", SEEDS["a.txt"])
    rng, refused = random.Random(0), 0
    for _ in range(400):
        write(tmp_path / name, mutate(SEEDS[name], rng))
        try:
            dataset = read_dataset(tmp_path, ["fire", "smoke"])
            messages = dataset.findings.faults
        except InputError as error:
            dataset, messages = [], [str(error)]
        refused += bool(messages)
        assert all(str(tmp_path) in message for message in messages)
        for sample in dataset:
            assert np.isfinite(sample.boxes).all() and (sample.boxes[:, 2:] >= sample.boxes[:, :2]).all()
            assert all(0 <= label < len(dataset.classes) for label in sample.labels)
    assert 0 < refused < 400


def test_damaged_results_give_a_result_or_a_named_error(tmp_path):
    truth, rng, refused = write(tmp_path / "val.json", coco_json()), random.Random(0), 0
    text = json.dumps([{"image_id": 1, "category_id": 1, "bbox": [60, 20, 80, 40], "score": 0.5}], indent=1)
    for _ in range(200):
        try:
            assert (
                0
                <= evaluate(EvaluateConfig(data=truth, detections=write(tmp_path / "r.json", mutate(text, rng))))["AP"]
                <= 1
            )
        except InputError as error:
            assert "r.json" in str(error)
            refused += 1
    assert 0 < refused < 200


@pytest.mark.parametrize(
    ("name", "train", "val", "classes"),
    [
        ("scenes", (920, 128, 3843), (315, 34, 1096), ("fire", "smoke")),
        ("uav", (575, 0, 2129), (242, 0, 818), ("fire", "smoke")),
        ("tower", (1216, 813, 403), (529, 347, 182), ("smoke",)),
    ],
)
def test_real_sets(name, train, val, classes, real_data):
    dataset = read_dataset(real_data / name)
    counts = [(len(v), sum(s.is_clear for s in v), sum(len(s.labels) for s in v)) for v in dataset.splits.values()]
    assert (counts, dataset.classes, dataset.findings.faults) == ([train, val], classes, [])


def test_a_real_roboflow_export_has_its_real_classes(real_data):
    assert read_dataset(real_data / "samples/roboflow-coco").classes == ("fire", "smoke")


def test_a_missing_image_is_not_replaced_by_its_namesake(tmp_path):
    build(tmp_path, {"train/a.jpg": None, "val/b.jpg": None, "annotations/val.json": coco_json()})
    assert len(read_dataset(tmp_path).findings.unreadable_in("val")) == 1


def test_two_label_files_for_one_split_do_not_count_twice(tmp_path):
    build(tmp_path, {"a.jpg": None, "val.json": coco_json(), "val_fixed.json": coco_json()})
    with pytest.raises(InputError, match="already labelled"):
        summary(read_dataset(tmp_path))
