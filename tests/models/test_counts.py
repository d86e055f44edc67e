import pytest
import torch

from firesmoke.models import build_model
from firesmoke.models.attention import SE, BiFormer, SimAM
from firesmoke.models.blocks import C3, SPPF, SPPFCSPC, C2f, Conv, GSConv
from firesmoke.models.network import count_gflops, count_parameters

# For each preset, class count and switches: the parameters at scales n, s, m, l and x.
COUNTS = [
    ("yolov8", 80, {}, [3157184, 11166544, 25902624, 43691504, 68229632]),
    ("yolov8", 1, {}, [3011027, 11135971, 25856883, 43630595, 68153555]),
    ("yolov8", 1, {"neck_conv": "gsconv"}, [2921267, 10772131, 25034643, 42165635, 65861555]),
    ("yolov8", 1, {"attention": ["biformer"]}, [2983379, 11015139, 24101235, 37879811, 59162835]),
    ("smoke", 1, {}, [2893619, 10651299, 23278995, 36414851, 56870835]),
    ("smoke", 2, {}, [2893814, 10651686, 23279574, 36415622, 56871798]),
    ("yolov5", 80, {}, [1872157, 7235389, 21190557, 46563709, 86749405]),
    ("yolov5", 1, {}, [1765270, 7022326, 20871318, 46138294, 86217814]),
    ("wsb", 1, {}, [1781663, 7087871, 21018783, 46400447, 86627423]),
    ("wss", 1, {}, [3381910, 13483254, 35404182, 71970742, 126577494]),
    ("yolov5", 1, {"attention": ["simam"], "pooling": "sppfcspc"}, [3373718, 13450486, 35330454, 71839670, 126372694]),
    ("yolov5", 1, {"attention": ["se"], "fusion": "bifpn"}, [1789855, 7120639, 21092511, 46531519, 86832223]),
]


@pytest.mark.parametrize(("base", "classes", "switches", "expected"), COUNTS)
def test_parameters(base, classes, switches, expected):
    with torch.device("meta"):
        assert [count_parameters(build_model(f"{base}-{scale}", classes, **switches)) for scale in "nsmlx"] == expected


@pytest.mark.parametrize(
    ("name", "classes", "expected"),
    [("yolov8-n", 80, 8.74), ("yolov8-n", 1, 8.08), ("smoke-n", 1, 7.96), ("wsb-n", 1, 4.18), ("wss-n", 1, 5.41)],
)
def test_gflops(name, classes, expected):
    assert count_gflops(build_model(name, classes), 640) == pytest.approx(expected, abs=0.006)


def test_single_blocks():
    blocks = (
        Conv(64, 128, 3),
        C2f(128, 128, 2, True),
        C3(128, 128, 2, True),
        GSConv(128, 128, 3),
        SPPF(512),
        SPPFCSPC(512),
    )
    assert list(map(count_parameters, blocks)) == [73984, 197632, 115712, 75584, 656896, 7085056]
    assert list(map(count_parameters, (BiFormer(64), SE(64), SimAM()))) == [10 * 64**2 + 48 * 64, 64**2 // 8, 0]


def test_biformer_in_the_earlier_stage():
    assert count_parameters(build_model("smoke-s", 1, biformer_stride=8)) == 10744483


def test_folded_yolov5s_has_the_published_count():
    assert count_parameters(build_model("yolov5-s", 80).fold()) == 7225885
