"""What each shortcut of inference costs in AP, on the same weights."""

import argparse
import tempfile
from dataclasses import replace
from pathlib import Path

from PIL import Image

from firesmoke import Detector
from firesmoke.data.formats.recognise import read_dataset
from firesmoke.engine import ExportConfig, export
from firesmoke.engine.scoring import Scoring, detect

ENLARGEMENT = 6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", required=True)
    parser.add_argument("--weights", required=True, nargs="+")
    options = parser.parse_args()
    dataset = read_dataset(options.data)
    val, large = dataset.splits["val"], []
    with tempfile.TemporaryDirectory() as scratch:
        # No labelled set of large photos is at hand, so enlarged copies stand in for one.
        for index, sample in enumerate(val):
            size, path = tuple(side * ENLARGEMENT for side in sample.size), f"{scratch}/{index}.jpg"
            Image.open(sample.path).resize(size, Image.Resampling.BILINEAR).save(path, quality=90)
            large.append(replace(sample, path=path, size=size, boxes=sample.boxes * ENLARGEMENT, areas=None))
        for weights in options.weights:
            export(ExportConfig(weights=weights, format="openvino", data=options.data, out=Path(scratch, "export")))
            exact, unreduced = (Detector.load(weights, precision="fp32") for _ in range(2))
            unreduced.read_size = None
            passes = {
                "fp32": detect(exact, val),
                "default": detect(Detector.load(weights), val),
                "OpenVINO default": detect(Detector.load(Path(scratch, "export")), val),
                "large, full decode": detect(unreduced, large),
                "large, reduced decode": detect(exact, large),
            }
            figures = {name: Scoring(done, dataset.classes, "val").scores.figures() for name, done in passes.items()}
            print(weights, *(f"{name} {row['AP']:.4f}" for name, row in figures.items()), sep="\n  ")


if __name__ == "__main__":
    main()
