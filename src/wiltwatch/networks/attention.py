"""Attention modules by name. Each keeps the shape of a (batch, channels, rows, columns) map."""

import math
from typing import cast

import torch
from torch import Tensor, nn
from torch.nn import functional

from wiltwatch.networks.blocks import C3, Factory, Residual, choose, conv


class SqueezeExcitation(nn.Module):
    """Weights each channel by the means of all channels (Hu et al. 2018)."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.mix = _narrow_perceptron(channels)

    def forward(self, features: Tensor) -> Tensor:
        return features * self.mix(features.mean((2, 3), keepdim=True)).sigmoid()


class ECA(nn.Module):
    """Weights each channel by the means of its neighbours (Wang et al. 2020)."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.mix = _AcrossChannels(channels)

    def forward(self, features: Tensor) -> Tensor:
        return features * self.mix(features.mean((2, 3), keepdim=True)).sigmoid()


class CoordinateAttention(nn.Module):
    """Weights each channel once by row and once by column (Hou et al. 2021)."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        hidden = max(8, channels // 32)
        self.reduce = conv(channels, hidden, bias=True, activation=nn.Hardswish)
        self.rows = nn.Conv2d(hidden, channels, 1)
        self.columns = nn.Conv2d(hidden, channels, 1)

    def forward(self, features: Tensor) -> Tensor:
        means = torch.cat([features.mean(3), features.mean(2)], dim=2)
        rows, columns = self.reduce(means[..., None]).split(list(features.shape[2:]), dim=2)
        by_column = self.columns(columns).sigmoid().transpose(2, 3)
        return features * self.rows(rows).sigmoid() * by_column


class CBAM(nn.Module):
    """Weights channels, through `mix`, and then places, each by their mean and maximum."""

    def __init__(self, mix: nn.Module) -> None:
        super().__init__()
        self.mix = mix
        self.spatial = nn.Conv2d(2, 1, 7, padding=3, bias=False)

    def forward(self, features: Tensor) -> Tensor:
        mean, peak = features.mean((2, 3), keepdim=True), features.amax((2, 3), keepdim=True)
        features = features * (self.mix(mean) + self.mix(peak)).sigmoid()
        summary = torch.cat([features.mean(1, keepdim=True), features.amax(1, keepdim=True)], dim=1)
        return features * self.spatial(summary).sigmoid()


def cbam(channels: int) -> CBAM:
    """Convolutional block attention (Woo et al. 2018)."""
    return CBAM(_narrow_perceptron(channels))


def hybrid(channels: int) -> CBAM:
    """The tomato paper's CBAM, with a rectified 1-D convolution in place of the MLP."""
    across = _AcrossChannels(channels)
    # Pooled features are mostly positive, so a negative start would leave the ReLU dead for good.
    nn.init.constant_(across.conv.weight, 1 / across.conv.weight.numel())
    return CBAM(nn.Sequential(across, nn.ReLU()))


class Gates(nn.Module):
    """The citrus paper's skip attention: a channel gate and a spatial gate."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.channels = nn.Conv2d(channels, channels, 1)
        self.places = nn.Conv2d(channels, 1, 1)
        for layer in (self.channels, self.places):  # nearly open at first, so that skips carry
            nn.init.constant_(layer.get_parameter("bias"), 2.0)

    def forward(self, features: Tensor) -> Tensor:
        features = features * self.channels(features.mean((2, 3), keepdim=True)).sigmoid()
        return features * self.places(features).sigmoid()


class SimAM(nn.Module):
    """Weights each value by how far it stands out in its channel (Yang et al. 2021)."""

    def __init__(self, channels: int) -> None:
        super().__init__()

    def forward(self, features: Tensor) -> Tensor:
        square = (features - features.mean((2, 3), keepdim=True)).square()
        freedom = torch.sym_max(features.shape[2] * features.shape[3] - 1, 1)
        variance = square.sum((2, 3), keepdim=True) / cast(int, freedom)
        return features * (square / (4 * (variance + 1e-4)) + 0.5).sigmoid()


class SelfAttention(nn.Module):
    """Attention between all places, with learned row and column codes (Srinivas et al. 2021).

    The codes are stretched to the map, so any size will do.
    """

    def __init__(self, channels: int, heads: int = 4, codes: int = 20) -> None:
        super().__init__()
        self.heads = math.gcd(heads, channels)
        self.project = nn.Conv2d(channels, 3 * channels, 1)
        self.rows = nn.Parameter(0.02 * torch.randn(1, channels, codes, 1))
        self.columns = nn.Parameter(0.02 * torch.randn(1, channels, 1, codes))

    def forward(self, features: Tensor) -> Tensor:
        height, width = features.shape[2:]
        rows = functional.interpolate(self.rows, (height, 1), mode="bilinear")
        columns = functional.interpolate(self.columns, (1, width), mode="bilinear")
        query, key, value = self.project(features).chunk(3, dim=1)
        query, key, value = (
            part.flatten(2).unflatten(1, (self.heads, -1)).transpose(2, 3).contiguous()
            for part in (query, key + (rows + columns).to(key.dtype), value)
        )
        mixed = functional.scaled_dot_product_attention(query, key, value)
        return mixed.transpose(2, 3).reshape(features.shape)


def bot3(channels: int) -> C3:
    """A C3 block whose bottleneck has self-attention in place of its 3x3 convolution."""
    return C3(channels, channels, unit=lambda half: Residual(conv(half, half), SelfAttention(half)))


ATTENTION: dict[str, Factory] = {
    "none": nn.Identity,
    "se": SqueezeExcitation,
    "ca": CoordinateAttention,
    "eca": ECA,
    "cbam": cbam,
    "simam": SimAM,
    "bot3": bot3,
    "hybrid": hybrid,
    "mga": Gates,
}


def create_attention(name: str | None, channels: int) -> nn.Module:
    """Build the module of that name, in any letter case. `None` and "none" change nothing."""
    return ATTENTION[choose("attention module", name or "none", ATTENTION)](channels)


class _AcrossChannels(nn.Module):
    """Convolves a (batch, channels, 1, 1) summary along its channels; more channels, more reach."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        kernel = max(3, int((math.log2(channels) + 1) / 2) | 1)
        self.conv = nn.Conv1d(1, 1, kernel, padding=kernel // 2, bias=False)

    def forward(self, summary: Tensor) -> Tensor:
        return self.conv(summary.flatten(1)[:, None]).reshape(summary.shape)


def _narrow_perceptron(channels: int) -> nn.Sequential:
    hidden = max(1, channels // 16)
    return nn.Sequential(nn.Conv2d(channels, hidden, 1), nn.ReLU(), nn.Conv2d(hidden, channels, 1))
