"""The files that both sides of the benchmark work on."""

import re
import shutil
from pathlib import Path

import numpy as np
import torch

from firesmoke.boxes import sides
from firesmoke.data.formats.recognise import read_dataset
from firesmoke.models.weights import load_tensors

# Where our layers lie in the peer's numbered list.
_LAYERS = {
    "backbone.stem": "0",
    **{
        f"backbone.stages.s{2 ** (n + 2)}.{part}": str(2 * n + 1 + i)
        for n in range(4)
        for i, part in enumerate(("down", "csp"))
    },
    "context.pooling": "9",
    "neck.top_down.s16.stage": "12",
    "neck.top_down.s8.stage": "15",
    "neck.down.s16": "16",
    "neck.bottom_up.s16.stage": "18",
    "neck.down.s32": "19",
    "neck.bottom_up.s32.stage": "21",
    **{
        f"head.{ours}.s{8 << n}": f"22.{its}.{n}"
        for ours, its in (("box", "cv2"), ("classify", "cv3"))
        for n in range(3)
    },
}
_PARTS = {"enter": "cv1", "leave": "cv2", "steps": "m", "first": "cv1", "second": "cv2", "norm": "bn"}


def write_peer_tensors(weights: Path, path: Path) -> None:
    ours, renamed = load_tensors(weights), {}
    for name, tensor in ours.items():
        if ".bypass." not in name:
            layer = next(prefix for prefix in _LAYERS if name.startswith(f"{prefix}."))
            rest = re.sub(r"[a-z_]+", lambda word: _PARTS.get(word[0], word[0]), name.removeprefix(layer))
            # The peer's C2f computes both halves in one convolution.
            half = ours.get(name.replace(".enter.", ".bypass.")) if ".enter." in name and tensor.ndim else None
            renamed[f"model.{_LAYERS[layer]}{rest}"] = tensor if half is None else torch.cat([half, tensor])
    torch.save(renamed, path)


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
