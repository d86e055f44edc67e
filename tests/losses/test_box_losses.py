import pytest
import torch

from firesmoke.losses.criteria import BOX_LOSSES
from firesmoke.losses.dfl import distribution_focal_loss
from firesmoke.losses.wise_iou import WiseIoU, focusing_gain

PREDICTED = torch.tensor([[0, 0, 4, 4], [0, 0, 2, 2], [1, 1, 9, 5], [1, 1, 3, 3]], dtype=torch.float64)
TRUTH = torch.tensor([[1, 1, 7, 5], [4, 3, 8, 5], [0, 0, 10, 6], [1, 1, 3, 3]], dtype=torch.float64)
VECTORS = {
    "iou": [0.709677, 1, 0.466667, 0],
    "giou": [0.823963, 1.7, 0.466667, 0],
    "diou": [0.777245, 1.382022, 0.466667, 0],
    "ciou": [0.777589, 1.383712, 0.466679, 0],
    "wiou-v1": [0.759286, 1.465245, 0.466667, 0],
    "wiou-v2": [0.904588, 2.072169, 0.450843, 0],
    "wiou-v3": [0.990799, 1.855977, 0.547032, 0],
    "wfiou": [0.990799, 1.855977, 0.547032, 0],
}


def held_at_half(name):
    loss = BOX_LOSSES[name]()
    if isinstance(loss, WiseIoU):
        loss.eval().mean.fill_(0.5)
    return loss


@pytest.mark.parametrize("name", VECTORS)
def test_vectors(name):
    assert held_at_half(name)(PREDICTED, TRUTH).tolist() == pytest.approx(VECTORS[name], abs=1e-5)


def test_wise_iou_gradient_has_both_stops():
    predicted = PREDICTED[:1].clone().requires_grad_()
    held_at_half("wiou")(predicted, TRUTH[:1]).backward()
    assert predicted.grad[0].tolist() == pytest.approx([-0.079079, -0.065689, -0.148812, -0.135423], abs=1e-5)


def test_gain():
    gains = focusing_gain(torch.tensor([0, 0.25, 1, 1.557987, 3, 6, 1e7]))
    assert gains.tolist() == pytest.approx([0, 0.486845, 1.203333, 1.310415, 1, 0.291588, 0], abs=1e-5)


def test_running_mean_moves_only_on_finite_training_batches():
    loss = WiseIoU()
    loss(PREDICTED[:1], TRUTH[:1])
    assert loss.mean.item() == pytest.approx(0.997097, abs=1e-6)
    loss(PREDICTED[:0], TRUTH[:0])
    loss(PREDICTED * torch.nan, TRUTH)
    loss.eval()(PREDICTED, TRUTH)
    assert loss.mean.item() == pytest.approx(0.997097, abs=1e-6)


@pytest.mark.parametrize("name", VECTORS)
def test_degenerate_boxes_have_finite_gradients(name):
    predicted = torch.tensor([[5.0, 5, 5, 5], [0, 0, 9, 0], [2, 2, 6, 6], [0, 0, 4000, 4000]], requires_grad=True)
    BOX_LOSSES[name]()(
        predicted, torch.tensor([[5.0, 5, 5, 5], [1, 1, 3, 3], [2, 2, 6, 6], [1, 1, 2, 2]])
    ).sum().backward()
    assert predicted.grad.isfinite().all()


def test_dfl():
    logits = torch.zeros(2, 4, 16)
    logits[0, :, 2:4] = torch.tensor([2.0, 1])
    losses = distribution_focal_loss(logits, torch.tensor([[2.3] * 4, [-1, 0, 7.7, 99]]))
    assert losses.tolist() == pytest.approx([1.482516, 2.772589], abs=1e-5)
