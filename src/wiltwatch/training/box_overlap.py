"""Measures of how well a box fits another, by name, for box losses."""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from wiltwatch.networks.blocks import choose
from wiltwatch.training.losses import overlap

Measure = Callable[[Tensor, Tensor], Tensor]


def complete_iou(a: Tensor, b: Tensor) -> Tensor:
    """IoU, less penalties for the centres' distance and for unlike shapes (Zheng et al. 2020)."""
    iou = overlap(a, b)[0]
    hull = torch.maximum(a[..., 2:], b[..., 2:]) - torch.minimum(a[..., :2], b[..., :2])
    apart = (a[..., :2] + a[..., 2:] - b[..., :2] - b[..., 2:]) / 2
    unlike = (2 / math.pi * (_slant(a) - _slant(b))).square()
    share = (unlike / (1 - iou + unlike).clamp(min=1e-7)).detach()
    return iou - apart.square().sum(-1) / (hull.square().sum(-1) + 1e-7) - share * unlike


def generalised_iou(a: Tensor, b: Tensor) -> Tensor:
    """IoU, less the empty share of the box around both (Rezatofighi et al. 2019)."""
    return overlap(a, b)[1]


MEASURES: dict[str, Measure] = {"ciou": complete_iou, "giou": generalised_iou}


def box_measure(name: str) -> Measure:
    """Return the measure of that name; 1 minus it is the loss."""
    return MEASURES[choose("box loss", name, MEASURES)]


def _slant(boxes: Tensor) -> Tensor:
    width, height = (boxes[..., 2:] - boxes[..., :2]).clamp(min=1e-3).unbind(-1)
    return torch.atan(width / height)
