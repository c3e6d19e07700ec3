"""Losses for anchor-free detectors."""

import torch
from torch import Tensor
from torch.nn import functional

from wiltwatch.networks.detector import Predictions
from wiltwatch.training.batches import BoxBatch

TOP_CELLS = 6
BOX_WEIGHT = 2.5
MIN_REACH = 4.5
"""Cells this many pixels from a box's centre may learn it, so that no box falls between cells."""


def corners(distances: Tensor, cells: Tensor) -> Tensor:
    """Turn distances from (cells, 2) centres into boxes."""
    return torch.cat([cells - distances[..., :2], cells + distances[..., 2:]], dim=-1)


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


@torch.no_grad()
def assign(scores: Tensor, boxes: Tensor, cells: Tensor, batch: BoxBatch) -> tuple[Tensor, Tensor]:
    """Task-aligned assignment (Feng et al. 2021): each box takes the cells that predict it best.

    Returns, for every cell, the index of its box and its target score, which is 0 for background.
    """
    truth = batch.boxes[:, :, None]
    middle, half = (truth[..., :2] + truth[..., 2:]) / 2, (truth[..., 2:] - truth[..., :2]) / 2
    inside = ((cells - middle).abs() < half.clamp(min=MIN_REACH)).all(dim=-1)
    iou = overlap(truth, boxes[:, None])[0] * inside
    own_class = scores.transpose(1, 2).take_along_dim(batch.labels[..., None], dim=1)
    fit = own_class.sqrt() * iou**4
    fit = fit * (fit >= fit.topk(min(TOP_CELLS, fit.shape[2]), dim=2).values[..., -1:])
    owner = (iou * (fit > 0)).argmax(dim=1, keepdim=True)
    fit = torch.zeros_like(fit).scatter_(1, owner, fit.gather(1, owner))
    best_iou = (iou * (fit > 0)).amax(dim=2, keepdim=True)
    target = fit / fit.amax(dim=2, keepdim=True).clamp(min=1e-30) * best_iou
    return owner[:, 0], target.amax(dim=1)


def aligned_loss(predictions: Predictions, cells: Tensor, batch: BoxBatch) -> Tensor:
    """Binary cross-entropy against the assigned scores, plus GIoU on the assigned cells."""
    boxes = corners(predictions.distances, cells)
    owner, weight = assign(predictions.scores(), boxes, cells, batch)
    labels = batch.labels.gather(1, owner)[..., None]
    target = torch.zeros_like(predictions.logits).scatter_(2, labels, weight[..., None])
    giou = overlap(boxes, batch.boxes.take_along_dim(owner[..., None], dim=1))[1]
    loss = functional.binary_cross_entropy_with_logits(predictions.logits, target, reduction="sum")
    return (loss + BOX_WEIGHT * ((1 - giou) * weight).sum()) / weight.sum().clamp(min=1)


def distillation_loss(student: Predictions, teacher: Predictions, cells: Tensor) -> Tensor:
    """Pull every cell's scores, and the boxes of confident cells, toward a teacher's."""
    target = teacher.scores()
    weight = target.amax(dim=2)
    giou = overlap(corners(student.distances, cells), corners(teacher.distances, cells))[1]
    loss = functional.binary_cross_entropy_with_logits(student.logits, target, reduction="sum")
    return (loss + BOX_WEIGHT * ((1 - giou) * weight).sum()) / weight.sum().clamp(min=1)
