import math

import pytest
import torch
from networks.onnx_tools import Outputs, any_size, export, run_onnx
from torch import nn
from torch.nn import functional
from torch.testing import assert_close

from wiltwatch.errors import WiltwatchError
from wiltwatch.inference.decode import cell_centres
from wiltwatch.networks.attention import CBAM, CoordinateAttention
from wiltwatch.networks.blocks import C3, PyramidPooling
from wiltwatch.networks.heads import COCO_ANCHORS, AnchorHead, BinnedHead
from wiltwatch.networks.mamba import Mamba
from wiltwatch.networks.vss import GatedPerceptron
from wiltwatch.networks.yolov5 import YoloV5s, YoloV5sHybrid, focus

MAMBA_YOLO = {"attention": None, "separable": False, "states": 16, "wide": False}


def parameters(network):
    return sum(parameter.numel() for parameter in network.parameters())


@pytest.mark.parametrize(
    ("build", "classes", "options", "count"),
    [
        (YoloV5s, 80, {}, 7_276_605),
        (YoloV5s, 1, {}, 7_063_542),
        (Mamba, 80, MAMBA_YOLO, 6_131_688),
        (Mamba, 2, MAMBA_YOLO, 5_985_726),
        (Mamba, 2, MAMBA_YOLO | {"neck": "none"}, 3_602_070),
    ],
)
def test_parameter_counts_are_those_of_the_published_layouts(build, classes, options, count):
    assert parameters(build(classes, **options)) == count


@pytest.mark.parametrize(
    ("build", "options"),
    [
        pytest.param(YoloV5s, {"attention": "bot3"}, id="yolov5s"),
        pytest.param(YoloV5sHybrid, {"residual_attention": True}, id="hybrid"),
        pytest.param(Mamba, {}, id="mamba"),
        pytest.param(Mamba, {"backbone": "conv", "attention": "ca"}, id="no mamba backbone"),
        pytest.param(Mamba, {"neck": "none", "attention": "simam", "states": 4}, id="no neck"),
    ],
)
def test_every_parameter_learns_in_half_precision(build, options):
    network = build(3, **options).to(memory_format=torch.channels_last)
    images = (255 * torch.rand(2, 3, 64, 96)).contiguous(memory_format=torch.channels_last)
    with torch.autocast("cpu", torch.bfloat16):
        predictions = network(images)
    cells = len(cell_centres(64, 96, network.strides))
    assert predictions.scores().shape == predictions.logits.shape == (2, cells, 3)
    assert predictions.distances.shape == (2, cells, 4)
    assert predictions.distances.dtype == predictions.logits.dtype == torch.float32
    (predictions.scores().sum() + predictions.distances.sum()).backward()
    assert all(p.grad is not None and p.grad.isfinite().all() for p in network.parameters())


def test_attention_sits_where_the_papers_put_it():
    *_, attention, last = YoloV5s(1, attention="CA").backbone[-1]
    assert (type(attention), type(last)) == (CoordinateAttention, C3)
    counts = [
        sum(isinstance(m, CBAM) for m in YoloV5sHybrid(1, "hybrid", links).modules())
        for links in (False, True)
    ]
    assert counts == [3, 3 + 7]


def test_focus_equals_slicing_and_a_3x3_convolution():
    images, layer = torch.randn(1, 3, 8, 12), focus(4)[0]
    sliced = functional.pixel_unshuffle(images, 2)
    expected = functional.conv2d(sliced, functional.pixel_unshuffle(layer.weight, 2), padding=1)
    assert_close(layer(images), expected)


def test_chained_pools_equal_parallel_ones():
    module, features = PyramidPooling(4).eval(), torch.randn(1, 4, 15, 17)
    pools = [functional.max_pool2d(module.reduce(features), k, 1, k // 2) for k in (1, 5, 9, 13)]
    assert_close(module(features), module.merge(torch.cat(pools, dim=1)))


def test_the_perceptrons_gate_has_a_residual_link():
    layer, features = GatedPerceptron(3, 8).gate[1], torch.randn(1, 8, 4, 5)
    assert_close(layer(features), features + nn.Conv2d.forward(layer, features))


def test_anchor_boxes_decode_by_yolov5s_formula():
    head, maps = (
        AnchorHead((4, 4, 4), 2, COCO_ANCHORS),
        [torch.randn(1, 4, n, 2 * n) for n in (4, 2, 1)],
    )
    predictions = head(maps)
    raw = head.predict[1](maps[1]).view(3, 7, 2, 4)[2, :, 1, 3].sigmoid()
    index = 3 * 32 + 2 * 8 + 1 * 4 + 3  # the middle level's third anchor, row 1, column 3
    centre = (2 * raw[:2] - 0.5 + torch.tensor([3, 1])) * 16
    half = (2 * raw[2:4]) ** 2 * torch.tensor([59, 119]) / 2
    cell = torch.from_numpy(cell_centres(32, 64, head.strides)[index])
    reach = predictions.distances[0, index]
    assert_close((cell - reach[:2], cell + reach[2:]), (centre - half, centre + half))
    assert_close(predictions.scores()[0, index], raw[4] * raw[5:])


def test_a_binned_distance_is_its_expectation_in_pixels():
    head = BinnedHead((4, 4, 4), 1).eval()
    for branch in head.regress:
        nn.init.zeros_(branch[-1].weight)
        bias = nn.init.constant_(branch[-1].bias, -math.inf).detach().view(4, 16)
        bias[range(4), [0, 1, 2, 3]] = bias[:, 9] = 0
    distances = head([torch.randn(1, 4, 1, 1)] * 3).distances[0]
    assert_close(distances, torch.tensor([[8], [16], [32]]) * torch.tensor([4.5, 5, 5.5, 6]))


def test_fitted_anchors_travel_with_the_weights_and_into_onnx():
    class Small(nn.Module):
        def __init__(self, anchors):
            super().__init__()
            self.head = AnchorHead((3, 3, 3), 2, anchors)

        def forward(self, image):
            return self.head([functional.avg_pool2d(image, stride) for stride in (8, 16, 32)])

    fitted, loaded = Small([[n, 2 * n] for n in range(1, 10)]), Small(COCO_ANCHORS)
    loaded.load_state_dict(fitted.state_dict())
    model = export(Outputs(loaded), [torch.rand(1, 3, 64, 96)], [any_size(32)])
    image = torch.rand(1, 3, 96, 32)
    assert_close(run_onnx(model, image), Outputs(fitted)(image))


@pytest.mark.parametrize(
    ("build", "options", "cure"),
    [
        (Mamba, {"backbone": "resnet"}, "mamba, conv"),
        (Mamba, {"neck": "fpn"}, "pafpn, none"),
        (Mamba, {"states": 0}, "whole number"),
        (YoloV5s, {"anchors": [[1, 2]]}, "9 pairs"),
        (YoloV5s, {"anchors": [[1, 0]] * 9}, "above 0"),
        (YoloV5sHybrid, {"anchors": "auto"}, "9 pairs"),
    ],
)
def test_a_wrong_option_names_the_cure(build, options, cure):
    with pytest.raises(WiltwatchError, match=cure):
        build(1, **options)
