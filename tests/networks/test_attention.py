import pytest
import torch
from networks.onnx_tools import any_size, export, run_onnx
from timm import layers
from timm.layers.cbam import CbamModule
from timm.layers.coord_attn import CoordAttn
from torch import nn
from torch.nn import functional
from torch.testing import assert_close

from wiltwatch.errors import WiltwatchError
from wiltwatch.networks.attention import ATTENTION, SelfAttention, create_attention


@pytest.mark.parametrize(
    ("name", "build"),
    [
        ("se", layers.SEModule),
        ("eca", layers.EcaModule),
        ("cbam", CbamModule),
        ("ca", lambda channels: CoordAttn(channels, rd_channels=8, bias=True)),
    ],
)
def test_matches_timm(name, build):
    ours, theirs = create_attention(name, 128).eval(), build(128).eval()
    with torch.no_grad():
        mine = list(ours.parameters())
        for parameter in theirs.parameters():
            if not mine:  # timm's CBAM ends in a normalisation, which starts as the identity
                break
            while mine[0].shape != parameter.shape:  # biases that timm leaves out
                mine.pop(0).zero_()
            mine.pop(0).copy_(parameter)
        for layer in theirs.modules():
            if isinstance(layer, nn.BatchNorm2d):
                layer.eps = 0.001 if name == "ca" else 1e-12
    features = torch.randn(2, 128, 5, 7)
    assert not mine
    assert_close(ours(features), theirs(features))


def test_simam_is_the_sigmoid_of_the_inverse_energy():
    features = torch.randn(2, 3, 4, 5)
    variance, mean = torch.var_mean(features, (2, 3), keepdim=True)
    energy = 4 * (variance + 1e-4) / ((features - mean) ** 2 + 2 * variance + 2e-4)
    assert_close(create_attention("SimAM", 3)(features), features * (1 / energy).sigmoid())


def test_hybrid_follows_its_equations():
    module, features = create_attention("hybrid", 256), torch.randn(1, 256, 4, 5)
    across, spatial = module.parameters()
    assert across.shape == (1, 1, 5)
    nn.init.normal_(across)
    pooled = torch.cat([features.mean((2, 3)), features.amax((2, 3))])[:, None]
    weighted = features * functional.conv1d(pooled, across, padding=2).relu().sum(0).sigmoid().view(
        1, -1, 1, 1
    )
    by_mean = functional.conv2d(weighted.mean(1, True), spatial[:, :1], padding=3)
    by_peak = functional.conv2d(weighted.amax(1, True), spatial[:, 1:], padding=3)
    assert_close(module(features), weighted * (by_mean + by_peak).sigmoid())


def test_self_attention_adds_content_and_position_terms():
    module, features = SelfAttention(8, heads=2, codes=3), torch.randn(1, 8, 3, 3)
    nn.init.normal_(module.rows)
    query, key, value = module.project(features).view(3, 2, 4, 9)
    position = (module.rows + module.columns).view(2, 4, 9)
    weights = ((query.mT @ key + query.mT @ position) / 2).softmax(dim=2)
    assert_close(module(features), (value @ weights.mT).view(1, 8, 3, 3))


def test_every_module_exports_for_any_size():
    class Each(nn.ModuleList):
        def forward(self, features):
            return [module(features) for module in self]

    each = Each(create_attention(name, 16) for name in ATTENTION)
    model = export(each, [torch.randn(1, 16, 4, 6)], [any_size()])
    for size in [(1, 1), (1, 5), (7, 3), (23, 30)]:
        features = torch.randn(1, 16, *size)
        assert_close(run_onnx(model, features), each(features), atol=1e-5, rtol=1e-4)


def test_an_unknown_name_lists_the_others():
    with pytest.raises(WiltwatchError, match=r"'sea'.*se, ca, eca, cbam, simam, bot3, hybrid"):
        create_attention("sea", 16)
