"""Chip classifiers on timm's and torchvision's networks."""

from typing import Any

import timm
import torchvision
from timm.data import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD
from torch import Tensor, nn
from torch.nn import functional

from wiltwatch.networks.backbones import cut_backbone
from wiltwatch.networks.catalogue import RESNET
from wiltwatch.networks.inputs import Normalising


class Classifier(Normalising):
    """Maps (batch, bands, side, side) chips of any one size to (batch, classes) logits."""

    strides = ()
    multiple = 1
    backbone: Any
    head: nn.Module

    def __init__(self, size: int) -> None:
        """The backbone sees each chip resized to `size` pixels."""
        super().__init__()
        if not 32 <= size <= 1024:
            raise ValueError("size must be from 32 to 1024")
        self.size = size
        self.expect(IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD)

    def forward(self, images: Tensor) -> Tensor:
        images = self.normalise(images)
        if images.shape[2] != self.size:
            images = functional.interpolate(images, (self.size, self.size), mode="bilinear")
        return self.head(self.features(images)).float()

    def features(self, images: Tensor) -> Tensor:
        """Return what the head takes."""
        return self.backbone(images)


class LightClassifier(Classifier):
    """A convolutional timm network cut after `stride`, averaged over the chip."""

    def __init__(
        self, classes: int, backbone: str = RESNET, size: int = 128, stride: int = 16
    ) -> None:
        super().__init__(size)
        self.backbone = cut_backbone(backbone, (stride,))
        self.expect(*(self.backbone.model.pretrained_cfg[key] for key in ("mean", "std")))
        self.head = nn.Linear(self.backbone.feature_info.channels()[0], classes)

    def features(self, images: Tensor) -> Tensor:
        return self.backbone(images)[0].mean((2, 3))


class TimmClassifier(Classifier):
    """Any model in timm with a new last layer; by default at the size that it was trained at."""

    def __init__(self, classes: int, backbone: str, size: int | None = None) -> None:
        model: Any = timm.create_model(backbone, num_classes=0)
        own = model.pretrained_cfg["input_size"][-1]
        super().__init__(size or own)
        if self.size != own and model.pretrained_cfg.get("fixed_input_size"):
            raise ValueError(f"it takes only size {own}")
        self.backbone = model
        self.expect(model.pretrained_cfg["mean"], model.pretrained_cfg["std"])
        self.head = nn.Linear(model.head_hidden_size, classes)


class AlexNet(Classifier):
    """torchvision's AlexNet, with a new last layer."""

    def __init__(self, classes: int, size: int = 227) -> None:
        super().__init__(size)
        self.backbone = torchvision.models.alexnet(num_classes=classes)
        self.head = self.backbone.classifier.pop(-1)


class GoogLeNet(Classifier):
    """torchvision's GoogLeNet, without its auxiliary heads and with a new last layer."""

    def __init__(self, classes: int, size: int = 224) -> None:
        super().__init__(size)
        self.backbone = torchvision.models.googlenet(
            num_classes=classes, aux_logits=False, init_weights=False
        )
        self.head, self.backbone.fc = self.backbone.fc, nn.Identity()
        self.expect([0.5] * 3, [0.5] * 3)  # what torchvision's `transform_input` amounts to
