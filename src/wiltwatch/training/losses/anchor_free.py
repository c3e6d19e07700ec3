"""Losses for anchor-free detectors."""

import torch
from torch import Tensor
from torch.nn import functional

from wiltwatch.networks.detector import CellPredictions
from wiltwatch.training.batches import BoxBatch
from wiltwatch.training.losses.iou import box_measure, overlap

TOP_CELLS = 10
BOX_WEIGHT = 2.5
MIN_REACH = 4.5
"""Cells this many pixels from a box's centre may learn it, so that no box falls between cells."""


def corners(distances: Tensor, cells: Tensor) -> Tensor:
    """Turn distances from (cells, 2) centres into boxes."""
    return torch.cat([cells - distances[..., :2], cells + distances[..., 2:]], dim=-1)


@torch.no_grad()
def assign(
    scores: Tensor, boxes: Tensor, cells: Tensor, batch: BoxBatch
) -> tuple[Tensor, Tensor, Tensor]:
    """Task-aligned assignment (Feng et al. 2021): each box takes the cells that predict it best.

    Returns, for every cell, its true box, its target for each class, and that target's score as
    its weight, which is 0 for background.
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
    owner, weight = owner[:, 0], target.amax(dim=1)
    labels = batch.labels.gather(1, owner)[..., None]
    by_class = torch.zeros_like(scores).scatter_(2, labels, weight[..., None])
    return batch.boxes.take_along_dim(owner[..., None], dim=1), by_class, weight


def aligned_loss(
    predictions: CellPredictions, cells: Tensor, batch: BoxBatch, box_loss: str = "giou"
) -> Tensor:
    """Return binary cross-entropy on the assigned scores, plus a box loss on their cells."""
    boxes = corners(predictions.distances, cells)
    truth, target, weight = assign(predictions.scores(), boxes, cells, batch)
    fit = box_measure(box_loss)(boxes, truth)
    return _weighted(predictions.logits, target, fit, weight, batch.class_weights)


def distillation_loss(student: CellPredictions, teacher: CellPredictions, cells: Tensor) -> Tensor:
    """Pull every cell's scores, and the boxes of confident cells, toward a teacher's."""
    target = teacher.scores()
    giou = overlap(corners(student.distances, cells), corners(teacher.distances, cells))[1]
    return _weighted(student.logits, target, giou, target.amax(dim=2))


def _weighted(
    logits: Tensor, target: Tensor, fit: Tensor, weight: Tensor, class_weights: Tensor | None = None
) -> Tensor:
    loss = functional.binary_cross_entropy_with_logits(
        logits, target, reduction="sum", pos_weight=class_weights
    )
    return (loss + BOX_WEIGHT * ((1 - fit) * weight).sum()) / weight.sum().clamp(min=1)
