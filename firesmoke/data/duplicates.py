"""Finding pictures that are the same, or nearly, such as neighbouring frames of a video."""

import cv2
import numpy as np

from firesmoke.boxes import Array
from firesmoke.data.letterbox import resize

NEAR, SAME = 0.72, 0.995  # correlations between signatures
COMPARISON_SIZE = 64  # the long side to decode at, where only signatures are needed
_COARSE = 15  # a signature starts with its lowest frequencies, which the search tree is built on
_FREQUENCY = np.hypot(*np.indices((16, 16), np.float32))
_PROPOSALS, _QUERIES_AT_ONCE = 8, 4096


def _unit(vector: Array) -> Array:
    return vector / max(float(np.linalg.norm(vector)), 1e-3)


def signature(pixels: Array) -> Array:
    """The spectrum of a grey thumbnail, which is blind to size, brightness and compression."""
    grey = cv2.cvtColor(resize(pixels, (32, 32)), cv2.COLOR_RGB2GRAY).astype(np.float32)
    spectrum = cv2.dct(grey - grey.mean())[:16, :16] * _FREQUENCY
    # Without the weights and the root, any two views of sky above ground would look alike.
    detail = np.sign(spectrum) * np.sqrt(np.abs(spectrum))
    return np.concatenate([_unit(spectrum[:4, :4].ravel()[1:]), _unit(detail.ravel())], dtype=np.float16)


def nearest(queries: Array, references: Array) -> tuple[Array, Array]:
    """For each query, the reference that is most like it, or -1 if none is `NEAR`, and their correlation."""
    from scipy.spatial import KDTree

    match, likeness = np.full(len(queries), -1), np.zeros(len(queries))
    if not len(references):
        return match, likeness
    tree = KDTree(references[:, :_COARSE])
    for start in range(0, len(queries), _QUERIES_AT_ONCE):
        own = slice(start, start + _QUERIES_AT_ONCE)
        # The tree only proposes, so that the search stays near linear; the whole signature decides.
        _, proposed = tree.query(queries[own, :_COARSE], _PROPOSALS, eps=2, distance_upper_bound=0.7, workers=-1)
        proposed = np.minimum(proposed, len(references) - 1)
        scores = np.einsum("qd,qpd->qp", queries[own, _COARSE:], references[proposed, _COARSE:], dtype=np.float32)
        match[own], likeness[own] = proposed[np.arange(len(scores)), scores.argmax(1)], scores.max(1)
    return np.where(likeness > NEAR, match, -1), likeness
