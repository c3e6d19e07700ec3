"""`mamba`: the state-space detector of the Mamba pine wilt paper."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn

from wiltwatch.errors import WiltwatchError
from wiltwatch.networks.attention import create_attention
from wiltwatch.networks.blocks import (
    C3,
    PyramidPooling,
    choose,
    conv,
    join_upsampled,
    residual_bottleneck,
    run_stages,
    separable_conv,
)
from wiltwatch.networks.detector import Detector
from wiltwatch.networks.heads import STRIDES, BinnedHead, BinnedPredictions
from wiltwatch.networks.vss import VSSBlock

WIDTHS = (64, 128, 256)
Block = Callable[[int, int], nn.Module]
"""Builds a module from its input and output widths."""


class Mamba(Detector):
    """A backbone of VSS blocks, attention, a path-aggregation neck and three anchor-free heads.

    Args:
        attention: The module that follows the backbone's last map, or "none".
        backbone: "mamba", or "conv" for C3 blocks in place of its VSS blocks.
        neck: "pafpn", or "none" to put the heads straight on the backbone.
        separable: Whether the neck's 3x3 convolutions are depthwise separable.
        states: The size of each channel's state in a scan. 16 gives the paper's parameter count.
        wide: Whether the perceptrons at stride 32 are 4 times their input, not 8/3. This puts the
            parameters that a small state saves where they cost the least time.
    """

    strides = STRIDES
    multiple = 32

    def __init__(
        self,
        classes: int,
        attention: str | None = "cbam",
        backbone: str = "mamba",
        neck: str | None = "pafpn",
        separable: bool = True,
        states: int = 1,
        wide: bool = True,
    ) -> None:
        super().__init__()
        if not isinstance(states, int) or states < 1:
            raise WiltwatchError(f"states is {states!r}. Give a whole number from 1, such as 16.")

        def vss(inputs: int, width: int) -> VSSBlock:
            return VSSBlock(inputs, width, states, wide and width == WIDTHS[-1])

        blocks: dict[str, Block] = {"mamba": vss, "conv": partial(C3, unit=residual_bottleneck)}
        self.backbone = _backbone(blocks[choose("backbone", backbone, blocks)])
        self.attention = create_attention(attention, WIDTHS[-1])
        self.neck = None
        if choose("neck", neck or "none", ("pafpn", "none")) == "pafpn":
            self.neck = _Neck(vss, separable, *WIDTHS)
        self.head = BinnedHead(WIDTHS, classes)

    def forward(self, images: Tensor) -> BinnedPredictions:
        fine, middle, coarse = run_stages(self.backbone, images / 255)
        maps = [fine, middle, self.attention(coarse)]
        return self.head(maps if self.neck is None else self.neck(*maps))


def vision_clue_merge(inputs: int) -> nn.Sequential:
    """A 2x2 space-to-depth and a 1x1 convolution, as the 2x2 convolution that they equal."""
    return conv(inputs, 2 * inputs, 2, stride=2, bias=True)


def _backbone(block: Block) -> nn.ModuleList:
    """Return the stages that end at strides 8, 16 and 32."""

    def stage(width: int, depth: int) -> nn.Sequential:
        blocks = (block(width, width) for _ in range(depth))
        return nn.Sequential(vision_clue_merge(width // 2), *blocks)

    stem = nn.Sequential(conv(3, 16, 3, 2, activation=nn.GELU), conv(16, 32, 3, 2))
    return nn.ModuleList(
        [
            nn.Sequential(stem, block(32, 32), stage(64, 1)),
            stage(128, 3),
            nn.Sequential(stage(256, 1), PyramidPooling(256)),
        ]
    )


class _Neck(nn.Module):
    """PAFPN: from the coarse map to the fine one and back."""

    def __init__(self, block: Block, separable: bool, fine: int, middle: int, coarse: int) -> None:
        super().__init__()
        shrink = separable_conv if separable else conv
        self.to_fine = block(coarse + middle, middle)
        self.fine = block(middle + fine, fine)
        self.from_fine = shrink(fine, fine, 3, 2)
        self.middle = block(fine + middle, middle)
        self.from_middle = shrink(middle, middle, 3, 2)
        self.coarse = block(middle + coarse, coarse)

    def forward(self, fine: Tensor, middle: Tensor, coarse: Tensor) -> list[Tensor]:
        middle = self.to_fine(join_upsampled(coarse, middle))
        fine = self.fine(join_upsampled(middle, fine))
        middle = self.middle(torch.cat([self.from_fine(fine), middle], dim=1))
        coarse = self.coarse(torch.cat([self.from_middle(middle), coarse], dim=1))
        return [fine, middle, coarse]
