"""`yolov5s` and `yolov5s-hybrid`: YOLOv5s 5.0, with attention where two papers put it."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from wiltwatch.networks.attention import create_attention
from wiltwatch.networks.blocks import (
    C3,
    Factory,
    PyramidPooling,
    Residual,
    bottleneck,
    conv,
    join_upsampled,
    run_stages,
)
from wiltwatch.networks.detector import Detector
from wiltwatch.networks.heads import COCO_ANCHORS, AnchorHead, AnchorPredictions

WIDTHS = (128, 256, 512)


class _YoloV5(Detector):
    """The network, with the name of an attention module, or `None`, for each of three places."""

    strides = AnchorHead.strides
    multiple = 32

    def __init__(
        self,
        classes: int,
        anchors: Sequence[Sequence[float]],
        *,
        in_backbone: str | None = None,
        on_links: str | None = None,
        before_heads: str | None = None,
    ) -> None:
        super().__init__()

        def unit(width: int) -> Residual:
            return Residual(*bottleneck(width), link=create_attention(on_links, width))

        self.backbone = _backbone(unit, create_attention(in_backbone, WIDTHS[-1]))
        self.neck = _Neck(*WIDTHS)
        self.attention = nn.ModuleList(create_attention(before_heads, width) for width in WIDTHS)
        self.head = AnchorHead(WIDTHS, classes, anchors)

    def forward(self, images: Tensor) -> AnchorPredictions:
        maps = self.neck(*run_stages(self.backbone, images / 255))
        return self.head([attend(m) for attend, m in zip(self.attention, maps, strict=True)])


class YoloV5s(_YoloV5):
    """YOLOv5s, with any `attention` before the backbone's last C3."""

    def __init__(
        self,
        classes: int,
        attention: str | None = None,
        anchors: Sequence[Sequence[float]] = COCO_ANCHORS,
    ) -> None:
        super().__init__(classes, anchors, in_backbone=attention)


class YoloV5sHybrid(_YoloV5):
    """YOLOv5s with `attention` before each head, as in the tomato paper.

    `residual_attention` also puts it on the backbone's residual links.
    """

    def __init__(
        self,
        classes: int,
        attention: str | None = "hybrid",
        residual_attention: bool = False,
        anchors: Sequence[Sequence[float]] = COCO_ANCHORS,
    ) -> None:
        on_links = attention if residual_attention else None
        super().__init__(classes, anchors, on_links=on_links, before_heads=attention)


def focus(outputs: int) -> nn.Sequential:
    """Focus, a 2x2 space-to-depth and a 3x3 convolution, as the 6x6 convolution that it equals."""
    return conv(3, outputs, 6, stride=2)


def _backbone(unit: Factory, attention: nn.Module) -> nn.ModuleList:
    """Return the stages that end at strides 8, 16 and 32."""

    def stage(width: int, depth: int) -> nn.Sequential:
        return nn.Sequential(conv(width // 2, width, 3, 2), C3(width, width, depth, unit))

    return nn.ModuleList(
        [
            nn.Sequential(focus(32), stage(64, 1), stage(128, 3)),
            stage(256, 3),
            nn.Sequential(conv(256, 512, 3, 2), PyramidPooling(512), attention, C3(512, 512)),
        ]
    )


class _Neck(nn.Module):
    """Path aggregation: from the coarse map to the fine one and back."""

    def __init__(self, fine: int, middle: int, coarse: int) -> None:
        super().__init__()
        self.to_middle = conv(coarse, middle)
        self.to_fine = nn.Sequential(C3(2 * middle, middle), conv(middle, fine))
        self.fine = C3(2 * fine, fine)
        self.from_fine = conv(fine, fine, 3, 2)
        self.middle = C3(2 * fine, middle)
        self.from_middle = conv(middle, middle, 3, 2)
        self.coarse = C3(2 * middle, coarse)

    def forward(self, fine: Tensor, middle: Tensor, coarse: Tensor) -> list[Tensor]:
        coarse = self.to_middle(coarse)
        middle = self.to_fine(join_upsampled(coarse, middle))
        fine = self.fine(join_upsampled(middle, fine))
        middle = self.middle(torch.cat([self.from_fine(fine), middle], dim=1))
        coarse = self.coarse(torch.cat([self.from_middle(middle), coarse], dim=1))
        return [fine, middle, coarse]
