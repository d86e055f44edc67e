"""Compare our boxes from an Ultralytics YOLOv8 file with Ultralytics' own. The images' long side must be 640 px."""

import argparse
import os
import tempfile
from pathlib import Path

import numpy as np
from speed.job import THRESHOLD, run_worker

from firesmoke import Detector


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("images", nargs="+", type=os.path.abspath)
    parser.add_argument("--peer", type=os.path.abspath, required=True, help="the Python that has Ultralytics")
    parser.add_argument("--weights", type=os.path.abspath, required=True, help="a .pt file, such as the race leaves")
    options = parser.parse_args()

    with tempfile.TemporaryDirectory() as work:
        arguments = {"weights": options.weights, "paths": options.images}
        theirs = run_worker(options.peer, "peer", "boxes", arguments, Path(work))["boxes"]
    ours = list(Detector.load(options.weights, image_size=640, precision="fp32").batch(options.images, THRESHOLD))
    gaps = [
        np.abs(found.boxes[found.labels == label] - box).max(1).min(initial=np.inf)
        for found, rows in zip(ours, theirs, strict=True)
        for *box, _, label in rows
    ]
    print(f"{len(gaps)} of its boxes and {sum(map(len, ours))} of ours; the largest difference is {max(gaps):.5f} px")


if __name__ == "__main__":
    main()
