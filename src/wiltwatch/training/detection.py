"""Boxes as a task for the training loop."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn

from wiltwatch.datasets.records import Dataset
from wiltwatch.evaluation.metrics import Matches
from wiltwatch.inference.decode import cell_centres
from wiltwatch.inference.tiling import detect_picture
from wiltwatch.networks.detector import CellPredictions
from wiltwatch.networks.heads import AnchorPredictions, BinnedPredictions
from wiltwatch.training.batches import box_batch, site_chances
from wiltwatch.training.losses.anchor import anchor_loss
from wiltwatch.training.losses.anchor_free import aligned_loss, distillation_loss
from wiltwatch.training.losses.binned import binned_loss
from wiltwatch.training.plan import TrainingPlan
from wiltwatch.training.sizes import box_sizes
from wiltwatch.training.task import Task

TEACHER_WEIGHT = 1.0
MAX_CLASS_WEIGHT = 16
_LOSSES: dict[type, Callable[..., Tensor]] = {
    CellPredictions: aligned_loss,
    BinnedPredictions: binned_loss,
    AnchorPredictions: anchor_loss,
}


class DetectionTask(Task):
    """Trains a detector. Each kind of head has its own loss."""

    teacher_shares = "architecture"
    sizes = staticmethod(box_sizes)

    def __init__(
        self, plan: TrainingPlan, dataset: Dataset, device: torch.device, half: torch.dtype | None
    ) -> None:
        super().__init__(plan, dataset, device, half)
        self._chances = site_chances(self.train.samples)
        # A plant takes its best class, so a rare one would never win unless it counted for more.
        labels = np.concatenate([sample.labels for sample in self.train.samples])
        counts = np.bincount(labels, minlength=len(dataset.classes)).clip(min=1)
        rarity = (counts.max() / counts).clip(max=MAX_CLASS_WEIGHT)
        self._class_weights = torch.tensor(rarity, dtype=torch.float32, device=device)
        cells = cell_centres(plan.crop, plan.crop, plan.card.strides)
        self._cells = torch.from_numpy(cells).to(device)

    @staticmethod
    def usual_steps(epoch: float, from_model: bool, pretrained: bool) -> float:
        if from_model:
            return np.clip(100 * epoch, 1000, 5000)
        return np.clip(300 * epoch, 3000, 30_000)

    def loss(self, network: nn.Module, rng: np.random.Generator, drawn: range) -> Tensor:
        plan = self.plan
        chosen = rng.choice(len(self.train), len(drawn), p=self._chances).tolist()
        crops = box_batch(rng, self.train, chosen, plan.crop, plan.augmentation)
        crops = crops._replace(class_weights=self._class_weights)
        predictions, from_teacher = self.forward(network, crops.images)
        options = {"box_loss": plan.box_loss} if plan.box_loss else {}
        loss = _LOSSES[type(predictions)](predictions, self._cells, crops, **options)
        if from_teacher:
            loss = loss + TEACHER_WEIGHT * distillation_loss(predictions, from_teacher, self._cells)
        return loss

    def validate(self, network: nn.Module) -> dict[str, float]:
        engine, card = self.engine(network), self.plan.card
        found = [
            detect_picture(engine, card, self.val[i].numpy(), (sample.width, sample.height))
            for i, sample in enumerate(self.val.samples)
        ]
        scores = Matches.of(found, self.val.samples, len(card.classes)).mean_scores(card.threshold)
        return {"ap50": scores.ap50, "ap50_95": scores.ap50_95 or 0.0}
