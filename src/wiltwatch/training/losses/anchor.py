"""YOLOv5's loss, with shapes that do not depend on the data, so a GPU never waits for the host."""

import torch
from torch import Tensor
from torch.nn import functional

from wiltwatch.networks.heads import ANCHORS_PER_LEVEL, USUAL_SIDE, AnchorPredictions
from wiltwatch.training.batches import BoxBatch
from wiltwatch.training.losses.anchor_free import corners
from wiltwatch.training.losses.iou import box_measure

ANCHOR_REACH = 4.0
"""An anchor learns the boxes whose sides are within this factor of its own."""
BOX_WEIGHT = 0.05
CLASS_WEIGHT = 0.5 / 80
"""For each class."""
LEVEL_WEIGHTS = (4.0, 1.0, 0.4)
"""Of objectness, from the finest level."""


def anchor_loss(
    predictions: AnchorPredictions, cells: Tensor, batch: BoxBatch, box_loss: str = "ciou"
) -> Tensor:
    """Return the box, objectness and class losses, summed over levels, times the batch size."""
    measure, classes = box_measure(box_loss), predictions.logits.shape[2]
    images, _, height, width = batch.images.shape
    truth = batch.boxes[:, :, None]
    wanted = torch.zeros_like(predictions.logits[:, :1]).repeat(1, batch.labels.shape[1], 1)
    wanted = wanted.scatter_(2, batch.labels[..., None], 1.0)[:, :, None]
    loss, first = cells.new_zeros(()), 0
    for level, anchors in enumerate(predictions.anchors.split(ANCHORS_PER_LEVEL)):
        stride = predictions.strides[level * ANCHORS_PER_LEVEL]
        rows, columns = height // stride, width // stride
        own = slice(first, first := first + len(anchors) * rows * columns)
        index, valid = match_anchors(batch.boxes, anchors, stride, rows, columns)
        boxes = corners(_pick(predictions.distances[:, own], index), cells[own][index])
        fit = measure(boxes, truth)
        misfit = BOX_WEIGHT * (1 - fit)
        if classes > 1:
            logits = _pick(predictions.logits[:, own], index)
            wrong = functional.binary_cross_entropy_with_logits(
                logits, wanted.expand_as(logits), reduction="none", pos_weight=batch.class_weights
            )
            misfit = misfit + CLASS_WEIGHT * wrong.sum(dim=3)
        objectness = predictions.objectness[:, own]
        present = torch.zeros_like(objectness).scatter_reduce_(
            1, index.flatten(1), (fit.detach() * valid).flatten(1), "amax"
        )
        missed = functional.binary_cross_entropy_with_logits(objectness, present)
        loss = loss + (misfit * valid).sum() / valid.sum().clamp(min=1)
        loss = loss + LEVEL_WEIGHTS[level] * height * width / USUAL_SIDE**2 * missed
    return loss * images


def match_anchors(
    boxes: Tensor, anchors: Tensor, stride: int, rows: int, columns: int
) -> tuple[Tensor, Tensor]:
    """Find which of a level's predictions learn each of (batch, most, 4) boxes.

    For each anchor there are three candidates: the cell under the box's centre, and its nearer
    neighbours across and down. Returns their (batch, most, 3 * anchors) indices within the level,
    and whether each is inside the map and its anchor near the box's size.
    """
    ratio = (boxes[..., 2:] - boxes[..., :2])[:, :, None] / anchors
    fits = ((ratio < ANCHOR_REACH) & (ratio > 1 / ANCHOR_REACH)).all(dim=3)
    centre = (boxes[..., :2] + boxes[..., 2:]) / (2 * stride)
    x, y = centre.floor().long().unbind(-1)
    across, down = (centre - centre.floor() - 0.5).sign().long().unbind(-1)
    x, y = torch.stack([x, x + across, x], dim=2), torch.stack([y, y, y + down], dim=2)
    distinct = torch.stack([torch.ones_like(across), across, down], dim=2) != 0
    inside = distinct & (x >= 0) & (x < columns) & (y >= 0) & (y < rows)
    maps = torch.arange(len(anchors), device=boxes.device)[:, None] * (rows * columns)
    index = maps + ((y * columns + x) * inside)[:, :, None]
    return index.flatten(2), (fits[..., None] & inside[:, :, None]).flatten(2)


def _pick(values: Tensor, index: Tensor) -> Tensor:
    """Gather (batch, cells, k) values at (batch, most, candidates) indices."""
    picked = values.take_along_dim(index.flatten(1)[..., None], dim=1)
    return picked.unflatten(1, index.shape[1:])
