import numpy as np
import pytest
import torch
from torch.nn import functional

from firesmoke.models.anchors import DEFAULT_ANCHORS, coverage, fit_anchors
from firesmoke.models.attention import RoutingAttention, SimAM
from firesmoke.models.blocks import GSConv, Join, concatenate, pyramid

ANCHORS = np.array([DEFAULT_ANCHORS[stride] for stride in (8, 16, 32)], np.float32).reshape(-1, 2)


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)


def test_gsconv_interleaves():
    block, x = GSConv(4, 8).eval(), torch.randn(2, 4, 5, 6)
    dense = block.dense(x)
    assert torch.equal(block(x), torch.cat([dense, block.depthwise(dense)], 1)[:, [0, 4, 1, 5, 2, 6, 3, 7]])


def test_chained_pools_equal_sppcspc_pools():
    x = torch.randn(1, 3, 17, 20)
    assert torch.equal(pyramid(x), torch.cat([x, *(functional.max_pool2d(x, k, 1, k // 2) for k in (5, 9, 13))], 1))


def test_concatenate_has_the_gradient_of_cat():
    maps = [torch.randn(2, width, 3, 3, dtype=torch.float64, requires_grad=True) for width in (2, 3)]
    assert torch.autograd.gradcheck(lambda *parts: concatenate(parts), maps)


def test_simam_vectors():
    result = SimAM()(torch.tensor([1.0, 2, 3, 6]).view(1, 1, 2, 2))
    assert result.flatten().tolist() == pytest.approx([0.671346, 1.269927, 1.867378, 4.365187], abs=1e-5)
    assert SimAM()(torch.ones(1, 1, 1, 1)).item() == pytest.approx(0.622459, abs=1e-5)
    assert SimAM()((200 * torch.randn(1, 2, 40, 40)).half()).isfinite().all()


def test_bifpn_shares_stay_finite_and_positive():
    join = Join(3, weighted=True)
    join.shares.data = torch.tensor([3.0, -4, 1])
    assert join([torch.ones(1, 1, 1, 1)] * 3).flatten().tolist() == pytest.approx([0.75, 0, 0.25], abs=1e-4)


@pytest.mark.parametrize(("height", "width", "picks"), [(8, 12, 16), (8, 12, 3), (7, 9, 2)])
def test_routing_attention_equals_masked_global_attention(height, width, picks):
    block, x = RoutingAttention(64, regions=4, picks=picks), torch.randn(2, height, width, 64)
    padded = functional.pad(x, (0, 0, 0, -width % 4, 0, -height % 4))
    rows, columns = padded.shape[1:3]
    query, key, value = block.qkv(padded).flatten(1, 2).chunk(3, -1)
    region = (torch.arange(rows)[:, None] // (rows // 4) * 4 + torch.arange(columns) // (columns // 4)).flatten()
    means = [torch.stack([part[:, region == r].mean(1) for r in range(16)], 1) for part in (query, key)]
    affinity = means[0] @ means[1].mT
    allowed = (affinity >= affinity.topk(picks).values[..., -1:])[:, region][:, :, region]
    heads = [part.unflatten(-1, (2, 32)).transpose(1, 2) for part in (query, key, value)]
    attended = functional.scaled_dot_product_attention(*heads, allowed[:, None], scale=64**-0.5)
    local = block.local(value.mT.unflatten(2, (rows, columns))).permute(0, 2, 3, 1)
    expected = block.project(attended.transpose(1, 2).reshape(padded.shape) + local)[:, :height, :width]
    torch.testing.assert_close(block(x), expected)


def test_auto_anchor_fits_thin_plumes():
    rng = np.random.default_rng(0)
    sides = np.c_[rng.uniform(2, 6, 300), rng.uniform(40, 300, 300)]
    fitted = fit_anchors(sides, ANCHORS, rng)
    assert coverage(sides, ANCHORS) < 0.7
    assert coverage(sides, fitted) == 1
    assert (np.diff(fitted.prod(1)) >= 0).all()


@pytest.mark.parametrize("sides", [np.random.default_rng(0).uniform(20, 200, (100, 2)), np.tile([2.0, 300], (50, 1))])
def test_anchors_stay_if_they_serve_or_boxes_are_too_few(sides):
    assert fit_anchors(sides, ANCHORS, np.random.default_rng(0)) is ANCHORS
