"""The files that both sides of the benchmark work on."""

import shutil
from pathlib import Path

import numpy as np
import torch

from firesmoke.boxes import sides
from firesmoke.data.formats.recognise import read_dataset
from firesmoke.models.ultralytics_file import counterparts
from firesmoke.models.weights import load_network


def write_peer_tensors(weights: Path, path: Path) -> None:
    network = load_network(weights)[0]
    ours = network.state_dict()
    parts = {key: [ours[name] for name in names] for key, names in counterparts(network).items()}
    torch.save({key: torch.cat(own) if own[0].ndim else own[0] for key, own in parts.items()}, path)


def write_yolo_copy(source: Path, folder: Path) -> None:
    dataset = read_dataset(source)
    for split, samples in dataset.splits.items():
        for kind in ("images", "labels"):
            (folder / split / kind).mkdir(parents=True, exist_ok=True)
        for sample in samples:
            image = Path(shutil.copyfile(sample.path, folder / split / "images" / Path(sample.path).name))
            shares = np.c_[(sample.boxes[:, :2] + sample.boxes[:, 2:]) / 2, sides(sample.boxes)] / (sample.size * 2)
            np.savetxt(folder / split / "labels" / f"{image.stem}.txt", np.c_[sample.labels, shares], "%.7g")
    (folder / "data.yaml").write_text(f"train: train/images\nval: val/images\nnames: {list(dataset.classes)}\n")


def write_copies(photo: Path, folder: Path, count: int) -> None:
    folder.mkdir(exist_ok=True)
    for index in range(count):
        shutil.copyfile(photo, folder / f"{index:03}.jpg")
