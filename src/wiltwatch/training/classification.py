"""Chip classes as a task for the training loop."""

from functools import lru_cache
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from wiltwatch.datasets.records import Dataset, Sample
from wiltwatch.inference.card import Model
from wiltwatch.inference.pictures import CHIP_BATCH
from wiltwatch.training.batches import chip_batch
from wiltwatch.training.plan import TrainingPlan
from wiltwatch.training.settings import TrainSettings
from wiltwatch.training.sizes import Sizes, chip_sizes
from wiltwatch.training.task import Task, soft_loss

SMOOTHING = 0.1


class ClassificationTask(Task):
    """Trains a classifier in shuffled passes, by default with the classes balanced."""

    usual_batch = 32

    def __init__(
        self, plan: TrainingPlan, dataset: Dataset, device: torch.device, half: torch.dtype | None
    ) -> None:
        super().__init__(plan, dataset, device, half)
        self._labels, self._true = (
            np.array([sample.labels[0] for sample in part.samples])
            for part in (self.train, self.val)
        )
        self._order = lru_cache(2)(self._shuffled)
        self._length = len(self._order(0))

    @staticmethod
    def sizes(
        settings: TrainSettings,
        train: list[Sample],
        start: Model | None,
        architecture: str,
        options: dict[str, Any],
    ) -> Sizes:
        return chip_sizes(settings, train)

    @staticmethod
    def usual_steps(epoch: float, from_model: bool, pretrained: bool) -> float:
        return np.clip((20 if from_model or pretrained else 60) * epoch, 300, 30_000)

    @staticmethod
    def record(plan: TrainingPlan) -> dict[str, Any]:
        return {"balance": plan.balance}

    def loss(self, network: nn.Module, rng: np.random.Generator, drawn: range) -> Tensor:
        length = self._length
        chosen = [int(self._order(n // length)[n % length]) for n in drawn]
        images = chip_batch(rng, self.train, chosen, self.plan.augmentation)
        labels = torch.from_numpy(self._labels[chosen]).to(self.device, non_blocking=True)
        logits, from_teacher = self.forward(network, images)
        loss = functional.cross_entropy(logits, labels, label_smoothing=SMOOTHING)
        return loss if from_teacher is None else loss + soft_loss(logits, from_teacher)

    def validate(self, network: nn.Module) -> dict[str, float]:
        engine, places = self.engine(network), range(len(self.val))
        scores = np.vstack(
            [
                engine.scores(np.stack([self.val[i] for i in places[first : first + CHIP_BATCH]]))
                for first in places[::CHIP_BATCH]
            ]
        )
        # Accuracy moves in coarse steps, so the true class's probability breaks its ties.
        return {
            "accuracy": float((scores.argmax(axis=1) == self._true).mean()),
            "confidence": float(scores[places, self._true].mean()),
        }

    def _shuffled(self, epoch: int) -> np.ndarray:
        rng = np.random.default_rng([self.plan.schedule.seed, epoch, 1])
        balance = self.plan.balance
        return label_shuffle(rng, self._labels) if balance else rng.permutation(len(self._labels))


def label_shuffle(rng: np.random.Generator, labels: np.ndarray) -> np.ndarray:
    """Return one pass in which every class comes as often as the largest, its chips in turn."""
    members = [rng.permutation(np.flatnonzero(labels == label)) for label in np.unique(labels)]
    most = max(map(len, members))
    return rng.permutation(np.concatenate([own[np.arange(most) % len(own)] for own in members]))
