"""Detection heads over three maps: one with anchors, one with binned distances."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from wiltwatch.errors import WiltwatchError
from wiltwatch.networks.blocks import conv
from wiltwatch.networks.detector import flatten_maps

STRIDES = (8, 16, 32)
BINS = 16
ANCHORS_PER_LEVEL = 3
COCO_ANCHORS = (
    *((10, 13), (16, 30), (33, 23)),
    *((30, 61), (62, 45), (59, 119)),
    *((116, 90), (156, 198), (373, 326)),
)
"""Widths and heights in pixels, three a level."""
USUAL_SIDE = 640
"""Scores start as if an image this wide held a handful of plants."""


class BinnedPredictions(NamedTuple):
    """`CellPredictions` with the distributions that the distances are the means of."""

    logits: Tensor
    distances: Tensor
    bins: Tensor
    """(batch, cells, 4, BINS): logits for a distance of 0, 1, 2... strides."""
    strides: tuple[int, ...]

    def scores(self) -> Tensor:
        """Return (batch, cells, classes) from 0 to 1."""
        return self.logits.sigmoid()


class BinnedHead(nn.Module):
    """Separate class and box branches; each distance is a distribution (Li et al. 2020)."""

    steps: Tensor

    def __init__(self, widths: Sequence[int], classes: int, hidden: int = 64) -> None:
        super().__init__()
        class_width = max(hidden, min(classes, 100))
        self.classify = nn.ModuleList(
            _branch(width, class_width, classes, math.log(5 / classes / (USUAL_SIDE / stride) ** 2))
            for width, stride in zip(widths, STRIDES, strict=True)
        )
        self.regress = nn.ModuleList(_branch(width, hidden, 4 * BINS, 1.0) for width in widths)
        self.register_buffer("steps", torch.arange(float(BINS)), persistent=False)

    def forward(self, maps: Sequence[Tensor]) -> BinnedPredictions:
        logits, bins, distances = [], [], []
        for level, stride in enumerate(STRIDES):
            logits.append(self.classify[level](maps[level]))
            sides = flatten_maps([self.regress[level](maps[level])]).unflatten(2, (4, BINS)).float()
            bins.append(sides)
            distances.append((sides.softmax(dim=3) * (self.steps * stride)).sum(dim=3))
        return BinnedPredictions(
            flatten_maps(logits).float(), torch.cat(distances, 1), torch.cat(bins, 1), STRIDES
        )


class AnchorPredictions(NamedTuple):
    """`CellPredictions` with one map an anchor. `logits` tell the class if a plant is here."""

    logits: Tensor
    distances: Tensor
    objectness: Tensor
    """(batch, cells): logits for a plant being here."""
    anchors: Tensor
    """(maps, 2): widths and heights in pixels."""
    strides: tuple[int, ...]

    def scores(self) -> Tensor:
        """Return (batch, cells, classes) from 0 to 1."""
        present = self.objectness.sigmoid()[..., None]
        return present if self.logits.shape[2] == 1 else present * self.logits.sigmoid()


class AnchorHead(nn.Module):
    """One convolution a level that shifts and scales three anchor boxes in each cell."""

    strides = tuple(stride for stride in STRIDES for _ in range(ANCHORS_PER_LEVEL))
    anchors: Tensor

    def __init__(
        self, widths: Sequence[int], classes: int, anchors: Sequence[Sequence[float]]
    ) -> None:
        super().__init__()
        self.register_buffer("anchors", _checked_anchors(anchors, len(self.strides)))
        self.predict = nn.ModuleList()
        for width, stride in zip(widths, STRIDES, strict=True):
            layer = nn.Conv2d(width, ANCHORS_PER_LEVEL * (5 + classes), 1)
            bias = layer.get_parameter("bias").detach().view(ANCHORS_PER_LEVEL, -1)
            bias[:, 4] = math.log(8 / (USUAL_SIDE / stride) ** 2)
            bias[:, 5:] = -math.log(classes)
            self.predict.append(layer)

    def forward(self, maps: Sequence[Tensor]) -> AnchorPredictions:
        guesses, distances = [], []
        for level, anchors in enumerate(self.anchors.split(ANCHORS_PER_LEVEL)):
            raw = flatten_maps([self.predict[level](maps[level])]).float()
            raw = raw.unflatten(2, (ANCHORS_PER_LEVEL, -1)).transpose(1, 2)
            box = 2 * raw[..., :4].sigmoid()
            shift = (box[..., :2] - 1) * STRIDES[level]
            half = box[..., 2:].square() * (anchors[:, None] / 2)
            distances.append(torch.cat([half - shift, half + shift], dim=3).flatten(1, 2))
            guesses.append(raw[..., 4:].flatten(1, 2))
        joined = torch.cat(guesses, dim=1)
        return AnchorPredictions(
            joined[..., 1:], torch.cat(distances, 1), joined[..., 0], self.anchors, self.strides
        )


def _branch(inputs: int, hidden: int, outputs: int, bias: float) -> nn.Sequential:
    last = nn.Conv2d(hidden, outputs, 1)
    nn.init.constant_(last.get_parameter("bias"), bias)
    return nn.Sequential(conv(inputs, hidden, 3), conv(hidden, hidden, 3), last)


def _checked_anchors(anchors: Sequence[Sequence[float]], count: int) -> Tensor:
    problem = WiltwatchError(
        f"The anchors are {anchors!r}. Give {count} pairs of width and height in pixels, each "
        "above 0, smallest first."
    )
    try:
        sizes = torch.tensor(anchors, dtype=torch.float32)
    except (TypeError, ValueError) as error:
        raise problem from error
    if sizes.shape != (count, 2) or not all(0 < side < math.inf for a in anchors for side in a):
        raise problem
    return sizes
