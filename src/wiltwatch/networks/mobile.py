"""`mobile`: the default detector, sized for crowns seen from above."""

import math

import timm
import torch
from torch import Tensor, nn
from torch.nn import functional

from wiltwatch.errors import WiltwatchError
from wiltwatch.networks.attention import create_attention
from wiltwatch.networks.catalogue import DEFAULT_BACKBONE
from wiltwatch.networks.detector import Detector, Predictions, flatten_maps


class Mobile(Detector):
    """A timm backbone cut after stride 16, and one anchor-free head at stride 8."""

    strides = (8,)
    multiple = 16
    mean: Tensor
    std: Tensor

    def __init__(
        self,
        classes: int,
        backbone: str = DEFAULT_BACKBONE,
        width: int = 64,
        attention: str | None = None,
    ) -> None:
        super().__init__()
        self.backbone = _cut_backbone(backbone)
        fine, coarse = self.backbone.feature_info.channels()
        config = timm.get_pretrained_cfg(backbone, allow_unregistered=False)
        for name in ("mean", "std"):
            self.register_buffer(name, 255 * torch.tensor(getattr(config, name)).view(1, 3, 1, 1))
        self.attention = create_attention(attention, coarse)
        self.fine = _pointwise(fine, width)
        self.coarse = _pointwise(coarse, width)
        self.neck = nn.Sequential(nn.ReLU(), _separable(width), _separable(width))
        self.classify = nn.Conv2d(width, classes, 1)
        self.regress = nn.Conv2d(width, 4, 1)
        nn.init.constant_(self.classify.get_parameter("bias"), math.log(0.01))
        nn.init.constant_(self.regress.get_parameter("bias"), 0.5)

    def forward(self, images: Tensor) -> Predictions:
        fine, coarse = self.backbone((images - self.mean) / self.std)
        spread = functional.interpolate(self.coarse(self.attention(coarse)), scale_factor=2.0)
        features = self.neck(self.fine(fine) + spread)
        reach = flatten_maps([self.regress(features)]).float()
        return Predictions(
            flatten_maps([self.classify(features)]).float(),
            functional.softplus(reach) * 12,
        )


def _cut_backbone(name: str) -> nn.Module:
    """Build a timm network that ends at stride 16 and also gives its stride 8 map."""
    # `is_model` also keeps out hub and folder addresses, which would make timm fetch a file.
    if ":" in name or not timm.is_model(name):
        raise WiltwatchError(f"timm has no model {name!r}. Try {DEFAULT_BACKBONE} or resnet18.")
    try:
        stages = timm.create_model(name).feature_info
        last = {stage["reduction"]: i for i, stage in enumerate(stages)}
        return timm.create_model(
            name, features_only=True, feature_cls="getter", out_indices=(last[8], last[16])
        )
    except (AssertionError, AttributeError, KeyError, RuntimeError) as error:
        raise WiltwatchError(
            f"{name} gives no feature maps at strides 8 and 16 ({error}). Choose a convolutional "
            f"network such as {DEFAULT_BACKBONE} or resnet18."
        ) from error


def _pointwise(inputs: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(nn.Conv2d(inputs, outputs, 1, bias=False), nn.BatchNorm2d(outputs))


def _separable(width: int) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(width, width, 5, padding=2, groups=width, bias=False),
        nn.BatchNorm2d(width),
        *_pointwise(width, width),
        nn.ReLU(),
    )
