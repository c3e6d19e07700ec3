"""Convolutional blocks that several detectors share."""

from collections.abc import Callable, Collection, Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from wiltwatch.errors import WiltwatchError

Factory = Callable[[int], nn.Module]
"""Builds a module that keeps the given number of channels."""


def choose(what: str, name: str, names: Collection[str]) -> str:
    """Return `name` in lower case, or refuse it with a list of the choices."""
    if str(name).lower() not in names:
        raise WiltwatchError(f"There is no {what} {name!r}. Choose from {', '.join(names)}.")
    return str(name).lower()


def batch_norm(channels: int) -> nn.BatchNorm2d:
    """Batch normalisation with the YOLO family's settings."""
    return nn.BatchNorm2d(channels, eps=0.001, momentum=0.03)


def conv(
    inputs: int,
    outputs: int,
    kernel: int = 1,
    stride: int = 1,
    *,
    groups: int = 1,
    bias: bool = False,
    activation: type[nn.Module] = nn.SiLU,
) -> nn.Sequential:
    """Convolution, batch normalisation and activation. Only `stride` changes the map's size."""
    padding = (kernel - 1) // 2
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, kernel, stride, padding, groups=groups, bias=bias),
        batch_norm(outputs),
        activation(),
    )


def separable_conv(inputs: int, outputs: int, kernel: int = 3, stride: int = 1) -> nn.Sequential:
    """A depthwise and then a pointwise convolution, each normalised and rectified."""
    return nn.Sequential(
        conv(inputs, inputs, kernel, stride, groups=inputs, activation=nn.ReLU),
        conv(inputs, outputs, activation=nn.ReLU),
    )


def join_upsampled(coarse: Tensor, fine: Tensor) -> Tensor:
    """Double the size of `coarse` and stack it on `fine`."""
    return torch.cat([functional.interpolate(coarse, scale_factor=2.0), fine], dim=1)


def run_stages(stages: Sequence[nn.Module] | nn.ModuleList, features: Tensor) -> list[Tensor]:
    """Feed each stage from the one before, and return what each gave."""
    maps = []
    for stage in stages:
        features = stage(features)
        maps.append(features)
    return maps


class Residual(nn.Module):
    """Adds a body's output to its input, which may pass through `link` on the way."""

    def __init__(self, *body: nn.Module, link: nn.Module | None = None) -> None:
        super().__init__()
        self.body = nn.Sequential(*body)
        self.link = nn.Identity() if link is None else link

    def forward(self, features: Tensor) -> Tensor:
        return self.link(features) + self.body(features)


def bottleneck(width: int) -> nn.Sequential:
    """The 1x1 and 3x3 convolutions inside a C3 block."""
    return nn.Sequential(conv(width, width), conv(width, width, 3))


def residual_bottleneck(width: int) -> Residual:
    """A bottleneck with a link around it."""
    return Residual(*bottleneck(width))


class C3(nn.Module):
    """Cross-stage partial block: half of the width passes `depth` units, the other half skips."""

    def __init__(
        self, inputs: int, outputs: int, depth: int = 1, unit: Factory = bottleneck
    ) -> None:
        super().__init__()
        half = outputs // 2
        self.deep = nn.Sequential(conv(inputs, half), *(unit(half) for _ in range(depth)))
        self.shallow = conv(inputs, half)
        self.merge = conv(2 * half, outputs)

    def forward(self, features: Tensor) -> Tensor:
        return self.merge(torch.cat([self.deep(features), self.shallow(features)], dim=1))


class PyramidPooling(nn.Module):
    """Maxima over 5, 9 and 13 cells, taken as a chain of 5x5 pools. SPP and SPPF both equal it."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.reduce = conv(width, width // 2)
        self.pool = nn.MaxPool2d(5, stride=1, padding=2)
        self.merge = conv(4 * (width // 2), width)

    def forward(self, features: Tensor) -> Tensor:
        maps = run_stages([self.reduce, self.pool, self.pool, self.pool], features)
        return self.merge(torch.cat(maps, dim=1))
