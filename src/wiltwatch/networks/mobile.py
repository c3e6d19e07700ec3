"""`mobile`: the default detector, sized for crowns seen from above."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from wiltwatch.networks.attention import create_attention
from wiltwatch.networks.backbones import cut_backbone
from wiltwatch.networks.catalogue import DEFAULT_BACKBONE
from wiltwatch.networks.detector import CellPredictions, Detector, flatten_maps
from wiltwatch.networks.inputs import Normalising


class Mobile(Detector, Normalising):
    """A timm backbone cut after stride 16, and one anchor-free head at stride 8.

    Args:
        backbone: The name of a convolutional network in timm.
        width: Channels in the neck and head.
        attention: The module that follows the backbone's last map.
        large: Go on to stride 32 and add two coarser heads, for objects that fill a photograph.
    """

    def __init__(
        self,
        classes: int,
        backbone: str = DEFAULT_BACKBONE,
        width: int = 64,
        attention: str | None = None,
        large: bool = False,
    ) -> None:
        super().__init__()
        maps = (8, 16, 32) if large else (8, 16)
        self.strides, self.multiple = maps if large else maps[:1], maps[-1]
        self.backbone = cut_backbone(backbone, maps)
        channels = self.backbone.feature_info.channels()
        self.expect(*(self.backbone.model.pretrained_cfg[key] for key in ("mean", "std")))
        self.attention = create_attention(attention, channels[-1])
        self.sides = nn.ModuleList(_pointwise(count, width) for count in channels)
        self.heads = nn.ModuleList(_Head(width, classes, stride) for stride in self.strides)

    def forward(self, images: Tensor) -> CellPredictions:
        *finer, last = self.backbone(self.normalise(images))
        maps = [side(m) for side, m in zip(self.sides, [*finer, self.attention(last)], strict=True)]
        for level in reversed(range(len(finer))):
            maps[level] = maps[level] + functional.interpolate(maps[level + 1], scale_factor=2.0)
        guesses = [head(features) for head, features in zip(self.heads, maps, strict=False)]
        return CellPredictions(*(torch.cat(parts, dim=1) for parts in zip(*guesses, strict=True)))


class _Head(nn.Module):
    def __init__(self, width: int, classes: int, stride: int) -> None:
        super().__init__()
        self.neck = nn.Sequential(nn.ReLU(), _separable(width), _separable(width))
        self.classify = nn.Conv2d(width, classes, 1)
        self.regress = nn.Conv2d(width, 4, 1)
        self.unit = 1.5 * stride * (stride / 8) ** 0.5
        """Pixels of reach for an output of 1."""
        nn.init.constant_(self.classify.get_parameter("bias"), math.log(0.01))
        nn.init.constant_(self.regress.get_parameter("bias"), 0.5)

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor]:
        features = self.neck(features)
        reach = flatten_maps([self.regress(features)]).float()
        logits = flatten_maps([self.classify(features)]).float()
        return logits, functional.softplus(reach) * self.unit


def _pointwise(inputs: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(nn.Conv2d(inputs, outputs, 1, bias=False), nn.BatchNorm2d(outputs))


def _separable(width: int) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(width, width, 5, padding=2, groups=width, bias=False),
        nn.BatchNorm2d(width),
        *_pointwise(width, width),
        nn.ReLU(),
    )
