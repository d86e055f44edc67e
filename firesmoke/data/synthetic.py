"""The synthetic scenes behind `--data demo`: drawn hills, flames and plumes. They show the tool, not real fire."""

import atexit
import logging
import shutil
import tempfile
from functools import cache
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from firesmoke.boxes import Array

log = logging.getLogger(__name__)

CLASSES = ("fire", "smoke")
WIDTH, HEIGHT = 256, 192


def _texture(rng: np.random.Generator, cells: int) -> Array:
    coarse = rng.random((cells * 3 // 4, cells), np.float32)
    return cv2.resize(coarse, (WIDTH, HEIGHT), interpolation=cv2.INTER_CUBIC)[..., None]


def _landscape(rng: np.random.Generator) -> Array:
    y = np.arange(HEIGHT)[:, None, None]
    scene = np.broadcast_to(rng.uniform((70, 120, 190), (120, 165, 240)) + y * 0.3, (HEIGHT, WIDTH, 3))
    for height, shade in ((0.25, 1.2), (0.45, 1.0), (0.7, 0.75)):
        ridge = HEIGHT * (height + 0.25 * (_texture(rng, 5)[:1] - 0.5))
        ground = rng.uniform((35, 70, 30), (85, 110, 65)) * shade * (0.75 + 0.5 * _texture(rng, 64))
        scene = np.where(y > ridge, ground, scene)
    return scene


def _paint(scene: Array, label: int, base: Array, rng: np.random.Generator) -> tuple[Array, Array]:
    """Paint a flame, which narrows upwards, or a plume, which widens. Returns the scene and the box."""
    height = rng.uniform(50, 100) if label else rng.uniform(20, 50)
    lean, mask = rng.uniform(-0.35, 0.35), np.zeros((HEIGHT, WIDTH), np.float32)
    for rise in np.linspace(0, 1, 14):
        radius = height * (0.07 + 0.2 * rise if label else 0.3 * (1.1 - rise))
        centre = base + height * np.array([lean * rise + rng.normal(0, 0.03), -0.75 * rise])
        cv2.circle(mask, centre.astype(int).tolist(), max(int(radius), 1), 1.0, -1)
    x, y, width, tall = cv2.boundingRect(mask.astype(np.uint8))
    alpha = cv2.GaussianBlur(mask, (0, 0), 2.0 if label else 0.8)[..., None]
    if label:
        colour, alpha = rng.uniform(165, 225) + 30 * _texture(rng, 24), alpha * 0.88
    else:
        colour = np.array([255, 70, 10]) + np.array([0, 150, 50]) * _texture(rng, 40)
    return scene + alpha * (colour - scene), np.array([x, y, x + width, y + tall], float)


def draw_scene(rng: np.random.Generator) -> tuple[Array, list[tuple[int, Array]]]:
    """RGB pixels, and each object's label and box. About one scene in six is clear."""
    scene, objects = _landscape(rng), []
    count = 0 if rng.random() < 1 / 6 else int(rng.integers(1, 4))
    for column in rng.permutation(3)[:count]:
        label, base = int(rng.integers(2)), np.array([(column + rng.uniform(0.3, 0.7)) / 3, rng.uniform(0.55, 0.92)])
        scene, box = _paint(scene, label, base * (WIDTH, HEIGHT), rng)
        objects.append((label, box))
    return scene.clip(0, 255).astype(np.uint8), objects


def write_scenes(folder: Path, counts: dict[str, int], seed: int = 0) -> Path:
    """A YOLO dataset with `counts` images in each split."""
    rng = np.random.default_rng(seed)
    for split, count in counts.items():
        (folder / split).mkdir(parents=True)
        for index in range(count):
            pixels, objects = draw_scene(rng)
            Image.fromarray(pixels).save(folder / split / f"{index:04}.jpg", quality=92)
            rows = [
                (label, *(np.r_[(b[:2] + b[2:]) / 2, b[2:] - b[:2]] / ((WIDTH, HEIGHT) * 2))) for label, b in objects
            ]
            (folder / split / f"{index:04}.txt").write_text("".join(" ".join(map(str, row)) + "\n" for row in rows))
    (folder / "classes.txt").write_text("\n".join(CLASSES) + "\n")
    return folder


@cache
def demo_folder() -> Path:
    """The demo set, drawn afresh into a temporary folder that lasts as long as the process."""
    if Path("demo").exists():
        log.warning("`demo` means the built-in synthetic scenes; write ./demo for the one in this folder.")
    folder = Path(tempfile.mkdtemp(prefix="firesmoke-"))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return write_scenes(folder / "demo", {"train": 192, "val": 48})
