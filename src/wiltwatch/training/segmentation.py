"""Masks as a task for the training loop."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from wiltwatch.datasets.records import UNLABELLED, Dataset
from wiltwatch.evaluation.masks import best_threshold, suspicion_counts
from wiltwatch.inference.tiling import segment_picture
from wiltwatch.training.batches import TrainingPictures, mask_batch, site_chances
from wiltwatch.training.plan import TrainingPlan
from wiltwatch.training.task import Task, soft_loss


class SegmentationTask(Task):
    """Cross-entropy, and Dice over the whole batch so that a rare class is not drowned."""

    def __init__(
        self, plan: TrainingPlan, dataset: Dataset, device: torch.device, half: torch.dtype | None
    ) -> None:
        super().__init__(plan, dataset, device, half)
        self._masks = TrainingPictures.masks(self.train)
        self._chances = site_chances(self.train.samples)

    def loss(self, network: nn.Module, rng: np.random.Generator, drawn: range) -> Tensor:
        chosen = rng.choice(len(self.train), len(drawn), p=self._chances).tolist()
        images, masks = mask_batch(
            rng, self.train, self._masks, chosen, self.plan.crop, self.plan.augmentation
        )
        logits, taught = self.forward(network, images)
        loss = mask_loss(logits, masks)
        return loss if taught is None else loss + soft_loss(logits, taught)

    def validate(self, network: nn.Module) -> dict[str, float]:
        engine, card = self.engine(network), self.plan.card
        counts = sum(
            suspicion_counts(
                segment_picture(engine, card, self.val[i].numpy(), (s.width, s.height)), s, card
            )
            for i, s in enumerate(self.val.samples)
        )
        return {"iou": best_threshold(np.asarray(counts))[1]}


def mask_loss(logits: Tensor, masks: Tensor) -> Tensor:
    """Score (batch, 1 + classes, height, width) logits against (batch, height, width) classes."""
    numbers = torch.arange(logits.shape[1], device=masks.device)[:, None, None]
    true, known = masks[:, None] == numbers, (masks != UNLABELLED)[:, None]
    logs = functional.log_softmax(logits.contiguous(), dim=1)
    entropy = -(logs * true).sum() / known.sum().clamp(min=1)
    shares, true = logs[:, 1:].exp() * known, true[:, 1:]
    shared, total = (shares * true).sum((0, 2, 3)), (shares + true).sum((0, 2, 3))
    return entropy + (1 - (2 * shared + 1) / (total + 1)).mean()
