"""Measures of how well a box fits another, by name, for box losses."""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from wiltwatch.networks.blocks import choose

Measure = Callable[[Tensor, Tensor], Tensor]


def overlap(a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
    """Return the IoU and the generalised IoU of boxes that broadcast against each other."""
    ax0, ay0, ax1, ay1 = a.unbind(-1)
    bx0, by0, bx1, by1 = b.unbind(-1)
    width = torch.minimum(ax1, bx1) - torch.maximum(ax0, bx0)
    height = torch.minimum(ay1, by1) - torch.maximum(ay0, by0)
    shared = width.clamp(min=0) * height.clamp(min=0)
    union = (ax1 - ax0) * (ay1 - ay0) + (bx1 - bx0) * (by1 - by0) - shared + 1e-7
    hull = (ax1 - ax0 + bx1 - bx0 - width) * (ay1 - ay0 + by1 - by0 - height) + 1e-7
    iou = shared / union
    return iou, iou - (hull - union) / hull


def complete_iou(a: Tensor, b: Tensor) -> Tensor:
    """Return IoU, less penalties for centre distance and aspect ratio (Zheng et al. 2020)."""
    iou = overlap(a, b)[0]
    hull = torch.maximum(a[..., 2:], b[..., 2:]) - torch.minimum(a[..., :2], b[..., :2])
    apart = (a[..., :2] + a[..., 2:] - b[..., :2] - b[..., 2:]) / 2
    unlike = (2 / math.pi * (_slant(a) - _slant(b))).square()
    share = (unlike / (1 - iou + unlike).clamp(min=1e-7)).detach()
    return iou - apart.square().sum(-1) / (hull.square().sum(-1) + 1e-7) - share * unlike


def generalised_iou(a: Tensor, b: Tensor) -> Tensor:
    """Return IoU, less the empty share of the box around both (Rezatofighi et al. 2019)."""
    return overlap(a, b)[1]


MEASURES: dict[str, Measure] = {"ciou": complete_iou, "giou": generalised_iou}


def box_measure(name: str) -> Measure:
    """Return the measure of that name; 1 minus it is the loss."""
    return MEASURES[choose("box loss", name, MEASURES)]


def _slant(boxes: Tensor) -> Tensor:
    width, height = (boxes[..., 2:] - boxes[..., :2]).clamp(min=1e-3).unbind(-1)
    return torch.atan(width / height)
