"""Simulated fog, haze and night, cheap enough for every batch: a few passes over the bytes, with no noise to draw."""

from dataclasses import dataclass

import cv2
import numpy as np

from firesmoke.boxes import Array


@dataclass(frozen=True)
class Veil:
    """Fog or haze: the picture fades towards the light of the air."""

    clearness: Array  # the share of the picture that is left, on a coarse grid
    air: tuple[float, ...]

    def apply(self, pixels: Array) -> None:
        share = cv2.resize(self.clearness, (pixels.shape[1], pixels.shape[0]))
        air = cv2.add(np.zeros_like(pixels), (*self.air, 0))
        cv2.blendLinear(pixels, air, share, 1 - share, pixels)


@dataclass(frozen=True)
class Night:
    """Lit things go dark, while what glows by itself, bright and red, stays."""

    light: Array  # the gain of each channel

    def apply(self, pixels: Array) -> None:
        red, _, blue = cv2.split(pixels)
        glow = cv2.min(cv2.subtract(red, 170), cv2.subtract(red, blue))  # type: ignore[call-overload]
        glow = cv2.blur(np.minimum(glow * np.float32(1 / 50), 1), (5, 5))
        cv2.blendLinear(pixels, cv2.transform(pixels, np.diag(self.light)), glow, 1 - glow, pixels)


def draw_weather(rng: np.random.Generator) -> Veil | Night:
    kind, tint = rng.integers(3), rng.uniform(0.93, 1.07, 3)
    if kind == 0:
        return Night(rng.uniform(0.15, 0.5) * tint)
    # Fog lies in banks, and haze thickens towards the horizon. Neither hides a plume wholly, which keeps its label.
    shape = rng.random((4, 4)) if kind == 1 else np.linspace(0, 1, 4)[:, None]
    thinnest = rng.uniform(0.3, 0.6)
    return Veil((thinnest + 0.3 * shape).astype(np.float32), tuple(rng.uniform(160, 235) * tint))
