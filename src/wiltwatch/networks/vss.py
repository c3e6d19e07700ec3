"""The visual state-space (VSS) block."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from wiltwatch.kernels.routes import DIRECTIONS
from wiltwatch.networks.blocks import Residual, batch_norm, conv
from wiltwatch.networks.scan import selective_scan


class VSSBlock(nn.Module):
    """Local mixing, a scan and a gated perceptron."""

    def __init__(self, inputs: int, width: int, states: int, wide: bool = False) -> None:
        super().__init__()
        self.entry = conv(inputs, width, bias=inputs == width)
        local = Residual(
            _depthwise(width),
            batch_norm(width),
            nn.Conv2d(width, width, 1),
            nn.GELU(),
            nn.Conv2d(width, width, 1),
        )
        self.scan = Residual(local, ChannelNorm(width), SS2D(width, states))
        self.feed = Residual(
            ChannelNorm(width), GatedPerceptron(width, 4 * width if wide else 8 * width // 3)
        )

    def forward(self, features: Tensor) -> Tensor:
        return self.feed(self.scan(self.entry(features)))


class SS2D(nn.Module):
    """Scans a map along its rows and its columns, both ways, and gates it (Liu et al. 2024)."""

    def __init__(self, width: int, states: int) -> None:
        super().__init__()
        inner, rank = 2 * width, math.ceil(width / 16)
        self.signal = nn.Sequential(_linear(width, inner), _depthwise(inner), nn.GELU())
        self.gate = nn.Sequential(_linear(width, inner), nn.GELU())
        self.select = _linear(inner, DIRECTIONS * (rank + 2 * states))
        # Mamba's start (Gu and Dao 2023): steps from 0.001 to 0.1, and rates 1, 2, 3...
        steps = torch.empty(DIRECTIONS, inner).uniform_(math.log(0.001), math.log(0.1)).exp()
        weight = torch.empty(DIRECTIONS, rank, inner).uniform_(-1, 1) / math.sqrt(rank)
        self.step_weight = nn.Parameter(weight)
        self.step_bias = nn.Parameter(steps.expm1().log())
        rates = torch.arange(1.0, states + 1)[:, None].repeat(DIRECTIONS, 1, inner)
        self.log_rates = nn.Parameter(rates.log())
        self.skip = nn.Parameter(torch.ones(DIRECTIONS, inner))
        self.norm = nn.LayerNorm(inner)
        self.out = _linear(inner, width)

    def forward(self, features: Tensor) -> Tensor:
        signal = self.signal(features)
        maps = (_to_cells(m).unflatten(1, m.shape[2:]) for m in (signal, self.select(signal)))
        rates = -self.log_rates.exp()
        scanned = selective_scan(*maps, self.step_weight, self.step_bias, rates, self.skip.sum(0))
        return self.out(_to_map(self.norm(scanned.flatten(1, 2)), signal) * self.gate(features))


class GatedPerceptron(nn.Module):
    """A feed-forward layer whose gate also sees the neighbouring cells."""

    def __init__(self, width: int, hidden: int) -> None:
        super().__init__()
        self.gate = nn.Sequential(nn.Conv2d(width, hidden, 1), _LinkedDepthwise(hidden), nn.GELU())
        self.value = nn.Conv2d(width, hidden, 1)
        self.out = nn.Conv2d(hidden, width, 1)

    def forward(self, features: Tensor) -> Tensor:
        return self.out(self.gate(features) * self.value(features))


class ChannelNorm(nn.LayerNorm):
    """Layer normalisation across the channels of a (batch, channels, rows, columns) map."""

    def forward(self, input: Tensor) -> Tensor:
        return _to_map(super().forward(_to_cells(input)), input)


class _LinkedDepthwise(nn.Conv2d):
    """A map plus its depthwise convolution, in one pass: 1 is added to each kernel's centre."""

    def __init__(self, channels: int) -> None:
        super().__init__(channels, channels, 3, padding=1, groups=channels)

    def forward(self, input: Tensor) -> Tensor:
        link = functional.pad(self.weight.new_ones(1, 1), (1, 1, 1, 1))
        return self._conv_forward(input, self.weight + link, self.bias)


def _to_cells(features: Tensor) -> Tensor:
    """Return (batch, cells, channels). OpenVINO does this without a copy, unlike a `permute`."""
    return features.flatten(2).transpose(1, 2)


def _to_map(cells: Tensor, like: Tensor) -> Tensor:
    return cells.unflatten(1, like.shape[2:]).permute(0, 3, 1, 2)


def _linear(inputs: int, outputs: int) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, 1, bias=False)


def _depthwise(channels: int) -> nn.Conv2d:
    return nn.Conv2d(channels, channels, 3, padding=1, groups=channels)
