"""What the training loop asks of boxes, masks and chips alike."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from wiltwatch.datasets.records import Dataset, Sample
from wiltwatch.inference.card import Model
from wiltwatch.inference.engines.pytorch import TorchEngine, load_network
from wiltwatch.training.batches import TrainingPictures
from wiltwatch.training.plan import TrainingPlan
from wiltwatch.training.settings import TrainSettings
from wiltwatch.training.sizes import Sizes


class Task(ABC):
    """A kind of model, which trains on a data set's train split and is scored on its val split."""

    usual_batch = 16
    teacher_shares = "task"
    """The field of the card, beside classes and inputs, in which a teacher must be the same."""

    def __init__(
        self, plan: TrainingPlan, dataset: Dataset, device: torch.device, half: torch.dtype | None
    ) -> None:
        self.plan, self.device, self.half = plan, device, half
        self.train = TrainingPictures.inputs(dataset.splits["train"], plan.card, device)
        self.val = TrainingPictures.inputs(dataset.splits["val"], plan.card, torch.device("cpu"))
        self._teacher = load_network(plan.teacher).requires_grad_(False) if plan.teacher else None
        if self._teacher:
            self._teacher.to(device).to(memory_format=torch.channels_last)

    @staticmethod
    @abstractmethod
    def sizes(
        settings: TrainSettings,
        train: list[Sample],
        start: Model | None,
        architecture: str,
        options: dict[str, Any],
    ) -> Sizes:
        """Choose the scale and the crop, and add any `options` that depend on the labels."""

    @staticmethod
    @abstractmethod
    def usual_steps(epoch: float, from_model: bool, pretrained: bool) -> float:
        """Return the default length of a run, given the steps in one epoch."""

    @staticmethod
    def record(plan: TrainingPlan) -> dict[str, Any]:
        """Return the settings that decide the result for this kind of model alone."""
        return {}

    @abstractmethod
    def loss(self, network: nn.Module, rng: np.random.Generator, drawn: range) -> Tensor:
        """Return the loss on a batch that `rng` augments. `drawn` numbers its crops in the run."""

    @abstractmethod
    def validate(self, network: nn.Module) -> dict[str, float]:
        """Return scores on the validation data. Their mean decides which weights are best."""

    def forward(self, network: nn.Module, images: Tensor) -> tuple[Any, Any]:
        """Return the network's answer, and the teacher's if there is one."""
        with torch.autocast(self.device.type, self.half, enabled=self.half is not None):
            return network(images), self._teacher and self._teacher(images)

    def engine(self, network: nn.Module) -> TorchEngine:
        """Return the network as surveys would run it."""
        return TorchEngine(network, self.device, self.half)


def soft_loss(logits: Tensor, from_teacher: Tensor, temperature: float = 2.0) -> Tensor:
    """Return how far the classes' softened probabilities, on axis 1, are from the teacher's."""
    own, other = (functional.log_softmax(x / temperature, dim=1) for x in (logits, from_teacher))
    return temperature**2 * (other.exp() * (other - own)).sum(dim=1).mean()
