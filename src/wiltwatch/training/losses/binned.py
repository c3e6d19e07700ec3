"""The loss for a head that predicts each distance as a distribution."""

import torch
from torch import Tensor
from torch.nn import functional

from wiltwatch.networks.heads import BinnedPredictions
from wiltwatch.training.batches import BoxBatch
from wiltwatch.training.losses.anchor_free import assign, corners
from wiltwatch.training.losses.iou import box_measure

BOX_WEIGHT = 7.5
CLASS_WEIGHT = 0.5
BIN_WEIGHT = 1.5


def binned_loss(
    predictions: BinnedPredictions, cells: Tensor, batch: BoxBatch, box_loss: str = "ciou"
) -> Tensor:
    """Return cross-entropy on the assigned scores, plus box and bin losses on their cells."""
    boxes = corners(predictions.distances, cells)
    truth, target, weight = assign(predictions.scores(), boxes, cells, batch)
    classes = functional.binary_cross_entropy_with_logits(
        predictions.logits, target, reduction="sum", pos_weight=batch.class_weights
    )
    height, width = batch.images.shape[2:]
    strides = torch.cat(
        [cells.new_full(((height // s) * (width // s), 1), s) for s in predictions.strides]
    )
    reach = torch.cat([cells - truth[..., :2], truth[..., 2:] - cells], dim=2) / strides
    misfit = BOX_WEIGHT * (1 - box_measure(box_loss)(boxes, truth))
    misfit = misfit + BIN_WEIGHT * distribution_focal_loss(predictions.bins, reach).mean(dim=2)
    return (CLASS_WEIGHT * classes + (misfit * weight).sum()) / weight.sum().clamp(min=1)


def distribution_focal_loss(bins: Tensor, values: Tensor) -> Tensor:
    """Return cross-entropy on the two bins around each value (Li et al. 2020)."""
    values = values.clamp(0, bins.shape[-1] - 1.01)[..., None]
    below, logs = values.long(), bins.log_softmax(dim=-1)
    return -torch.lerp(logs.gather(-1, below), logs.gather(-1, below + 1), values - below)[..., 0]
