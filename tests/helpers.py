import json
import subprocess
import sys

import numpy as np
from PIL import Image

from firesmoke.detections import Detections
from firesmoke.engine import TrainConfig

SIZE = (200, 100)
BOX = [60, 20, 140, 60]
ROW = "0.5 0.4 0.4 0.4"  # BOX in YOLO's form


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(
        content
        if isinstance(content, bytes)
        else (content if isinstance(content, str) else json.dumps(content)).encode()
    )
    return path


def picture(path, size=SIZE, seed=0, **options):
    """A smooth random picture, unlike that of any other seed."""
    path.parent.mkdir(parents=True, exist_ok=True)
    coarse = np.random.default_rng(seed).integers(0, 256, (6, 6, 3), np.uint8)
    Image.fromarray(coarse).resize(size, Image.Resampling.BICUBIC).save(path, **options)
    return path


def voc_xml(objects=(("fire", BOX, 0),), size=SIZE, filename="a.jpg"):
    def item(name, box, difficult):
        corners = "".join(
            f"<{tag}>{value}</{tag}>" for tag, value in zip(("xmin", "ymin", "xmax", "ymax"), box, strict=True)
        )
        return f"<object><name>{name}</name><difficult>{difficult}</difficult><bndbox>{corners}</bndbox></object>\n"

    dimensions = f"<size><width>{size[0]}</width><height>{size[1]}</height></size>" if size else ""
    return (
        f"<annotation>\n<filename>{filename}</filename>{dimensions}\n{''.join(item(*o) for o in objects)}</annotation>"
    )


def coco_json(name="a.jpg", size=SIZE, bbox=(60, 20, 80, 40), **changes):
    return {
        "images": [{"id": 1, "file_name": name, "width": size[0], "height": size[1]}],
        "annotations": [{"id": 1, "image_id": 1, "category_id": 1, "bbox": list(bbox)}],
        "categories": [{"id": 1, "name": "fire"}, {"id": 2, "name": "smoke"}],
    } | changes


def random_boxes(rng, count, extent=200, largest=120):
    corner = rng.uniform(0, extent, (count, 2))
    return np.hstack([corner, corner + rng.uniform(3, largest, (count, 2))])


def detections(rows, names=("fire", "smoke")):
    """From rows of x1, y1, x2, y2, score, label."""
    table = np.array(rows, float).reshape(-1, 6)
    return Detections(table[:, :4], table[:, 4], table[:, 5].astype(int), names)


def quick(data, out=None, **settings):
    """A run that only has to work, not to learn."""
    defaults = {"image_size": 64, "batch_size": 4, "epochs": 1, "device": "cpu"}
    return TrainConfig(data=data, out=out, **defaults | settings)


def command(name, *arguments):
    return [sys.executable, "-m", f"firesmoke.{name}", *map(str, arguments)]


def in_fresh_process(name, *arguments):
    return subprocess.run(command(name, *arguments), capture_output=True, text=True, timeout=240, check=False)
