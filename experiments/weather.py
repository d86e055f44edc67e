"""Score weights on copies of a validation split in simulated fog, haze and night.

The simulations share no code with the training augmentation: fog is albumentations', and haze and night work in
linear light, the latter with sensor noise. None of it is real weather.
"""

import argparse
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from firesmoke import Detector
from firesmoke.boxes import Array
from firesmoke.data.formats.recognise import read_dataset
from firesmoke.data.frames import read_frame
from firesmoke.data.letterbox import fitted_size, resize
from firesmoke.engine.scoring import Pass, Scoring
from firesmoke.optional import optional_library

GAMMA, SIZE = 2.2, 320


def fog(pixels: Array, rng: np.random.Generator) -> Array:
    transform = optional_library("albumentations", "test").RandomFog(fog_coef_range=(0.3, 0.7), p=1)
    transform.set_random_seed(int(rng.integers(2**31)))
    return transform(image=pixels)["image"]


def haze(pixels: Array, rng: np.random.Generator) -> Array:
    """Koschmieder's law, with distance growing towards the top."""
    left = np.exp(-rng.uniform(0.4, 1.2) * np.linspace(1, 0.3, len(pixels)))[:, None, None]
    return (255 * ((pixels / 255) ** GAMMA * left + 0.6 * (1 - left)) ** (1 / GAMMA)).astype(np.uint8)


def night(pixels: Array, rng: np.random.Generator) -> Array:
    """Three to five stops less light. Only pixels whose red is clipped, as a flame's is, keep theirs."""
    glows = (pixels[..., :1] > 240) & (pixels[..., 2:] < 200)
    light = (pixels / 255) ** GAMMA * np.where(glows, 1, 2 ** -rng.uniform(3, 5))
    return (255 * (rng.poisson(4000 * light) / 4000).clip(0, 1) ** (1 / GAMMA)).astype(np.uint8)


WEATHER: dict[str, Callable[..., Array]] = {
    "as it is": lambda pixels, _: pixels,
    "fog": fog,
    "haze": haze,
    "night": night,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("weights", nargs="+")
    options = parser.parse_args()

    dataset = read_dataset(options.data)
    samples, detectors = dataset.splits["val"], {path: Detector.load(path) for path in options.weights}
    frames = [read_frame(sample.path, SIZE) for sample in samples]
    for name, simulate in WEATHER.items():
        rng = np.random.default_rng(0)
        copies = [replace(f, pixels=simulate(resize(f.pixels, fitted_size(f.size, SIZE)), rng)) for f in frames]
        for path, detector in detectors.items():
            figures = Scoring(
                Pass(samples, list(detector.batch(copies, 0.001))), dataset.classes, "val"
            ).scores.figures()
            print(f"{name:9} AP {figures['AP']:.3f}  AP50 {figures['AP50']:.3f}  {path}", flush=True)


if __name__ == "__main__":
    main()
