"""Masks as a task for the training loop."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from wiltwatch.datasets.records import UNLABELLED, Dataset, Sample
from wiltwatch.evaluation.masks import best_threshold, suspicion_counts
from wiltwatch.inference.card import Model
from wiltwatch.inference.tiling import segment_picture
from wiltwatch.training.batches import TrainingPictures, mask_batch, site_chances
from wiltwatch.training.plan import TrainingPlan
from wiltwatch.training.settings import TrainSettings
from wiltwatch.training.sizes import Sizes, mask_sizes
from wiltwatch.training.task import Task, soft_loss


class SegmentationTask(Task):
    """Trains a segmenter by cross-entropy and Dice, which keeps a rare class from being lost."""

    def __init__(
        self, plan: TrainingPlan, dataset: Dataset, device: torch.device, half: torch.dtype | None
    ) -> None:
        super().__init__(plan, dataset, device, half)
        self._masks = TrainingPictures.masks(self.train)
        self._chances = site_chances(self.train.samples)

    @staticmethod
    def sizes(
        settings: TrainSettings,
        train: list[Sample],
        start: Model | None,
        architecture: str,
        options: dict[str, Any],
    ) -> Sizes:
        return mask_sizes(settings, train, start)

    @staticmethod
    def usual_steps(epoch: float, from_model: bool, pretrained: bool) -> float:
        return np.clip(100 * epoch, 3000, 30_000)

    def loss(self, network: nn.Module, rng: np.random.Generator, drawn: range) -> Tensor:
        chosen = rng.choice(len(self.train), len(drawn), p=self._chances).tolist()
        images, masks = mask_batch(
            rng, self.train, self._masks, chosen, self.plan.crop, self.plan.augmentation
        )
        logits, from_teacher = self.forward(network, images)
        loss = mask_loss(logits, masks)
        return loss if from_teacher is None else loss + soft_loss(logits, from_teacher)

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
