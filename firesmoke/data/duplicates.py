"""Finding pictures that are the same, or nearly, such as neighbouring frames of a video."""

import cv2
import numpy as np

from firesmoke.boxes import Array
from firesmoke.data.letterbox import resize

NEAR = 0.25  # distance between signatures; equal to a correlation of 0.97 between the thumbnails
SAME = 0.02
COMPARISON_SIZE = 64  # the long side to decode at, where only signatures are needed
_COARSE = 15  # the leading, lowest frequencies, which the search tree is built on
_ORDER = np.argsort(np.add.outer(np.arange(8), np.arange(8)).ravel(), kind="stable")[1:]


def signature(pixels: Array) -> Array:
    """The low frequencies of the grey picture as a unit vector: blind to size, brightness and compression."""
    grey = cv2.cvtColor(resize(pixels, (32, 32)), cv2.COLOR_RGB2GRAY).astype(np.float32)
    # Without this weighting, any two pictures of sky above ground would look alike.
    weights = np.hypot(*np.indices((8, 8), np.float32))
    spectrum = (cv2.dct(grey)[:8, :8] * weights).ravel()[_ORDER]
    return spectrum / max(float(np.linalg.norm(spectrum)), 1e-3)


def nearest(queries: Array, references: Array) -> tuple[Array, Array]:
    """For each query, a reference within `NEAR` and its distance; -1 and infinity where there is none."""
    from scipy.spatial import KDTree

    match, distance = np.full(len(queries), -1), np.full(len(queries), np.inf)
    if not len(queries) or not len(references):
        return match, distance
    tree = KDTree(references[:, :_COARSE])
    # Distances only shrink in fewer dimensions, so the tree proposes and the full signature decides.
    _, proposals = tree.query(queries[:, :_COARSE], k=8, eps=1.0, distance_upper_bound=NEAR, workers=-1)
    for proposed in np.minimum(proposals, len(references) - 1).T:
        gap = np.linalg.norm(queries - references[proposed], axis=1)
        better = (gap < np.minimum(distance, NEAR)) & queries.any(1)
        match[better], distance[better] = proposed[better], gap[better]
    return match, distance
