"""Distribution focal loss."""

from torch import Tensor


def distribution_focal_loss(logits: Tensor, distances: Tensor) -> Tensor:
    """(N, 4, bins) logits against (N, 4) distances in cells give (N,): cross-entropy with the two nearest bins."""
    distances = distances.clamp(0, logits.shape[-1] - 1.01)[..., None]
    lower = distances.long()
    log_shares = logits.log_softmax(-1)
    return -log_shares.gather(-1, lower).lerp(log_shares.gather(-1, lower + 1), distances - lower).mean((1, 2))
