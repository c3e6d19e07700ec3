"""Boxes as a task for the training loop."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn

from wiltwatch.datasets.groups import group_samples
from wiltwatch.datasets.records import Dataset, Sample
from wiltwatch.evaluation.metrics import Matches
from wiltwatch.inference.decode import cell_centres
from wiltwatch.inference.tiling import detect_picture
from wiltwatch.inference.torch_engine import TorchEngine, load_network
from wiltwatch.networks.detector import Detector, Predictions
from wiltwatch.networks.heads import AnchorPredictions, BinnedPredictions
from wiltwatch.training.anchor_loss import anchor_loss
from wiltwatch.training.batches import Pictures, box_batch
from wiltwatch.training.binned_loss import binned_loss
from wiltwatch.training.losses import aligned_loss, distillation_loss
from wiltwatch.training.plan import Plan

TEACHER_WEIGHT = 1.0
MAX_CLASS_WEIGHT = 16
_LOSSES: dict[type, Callable[..., Tensor]] = {
    Predictions: aligned_loss,
    BinnedPredictions: binned_loss,
    AnchorPredictions: anchor_loss,
}


class DetectionTask:
    """Trains on a data set's train split and scores on its val split."""

    def __init__(
        self, plan: Plan, dataset: Dataset, device: torch.device, half: torch.dtype | None
    ) -> None:
        self.device, self.half, self._plan = device, half, plan
        self.starts_usable = plan.start is not None and plan.start.card.classes == plan.card.classes
        self._train = self._pictures(dataset.splits["train"], device)
        self._val = self._pictures(dataset.splits["val"], torch.device("cpu"))
        # A site with four times the pictures is drawn twice as often, so that none dominates.
        groups = np.array(group_samples(self._train.samples).numbers)
        weights = np.bincount(groups)[groups] ** -0.5
        self._chances = weights / weights.sum()
        # A plant takes its best class, so a rare one would never win unless it counted for more.
        labels = np.concatenate([sample.labels for sample in self._train.samples])
        counts = np.bincount(labels, minlength=len(dataset.classes)).clip(min=1)
        rarity = (counts.max() / counts).clip(max=MAX_CLASS_WEIGHT)
        self._class_weights = torch.tensor(rarity, dtype=torch.float32, device=device)
        cells = cell_centres(plan.crop, plan.crop, plan.card.strides)
        self._cells = torch.from_numpy(cells).to(device)
        self._teacher = load_network(plan.teacher).requires_grad_(False) if plan.teacher else None
        if self._teacher:
            self._teacher.to(device).to(memory_format=torch.channels_last)

    def loss(self, network: nn.Module, rng: np.random.Generator, batch: int) -> Tensor:
        plan = self._plan
        chosen = rng.choice(len(self._train), batch, p=self._chances).tolist()
        crops = box_batch(rng, self._train, chosen, plan.crop, plan.augmentation)
        crops = crops._replace(class_weights=self._class_weights)
        with torch.autocast(self.device.type, self.half, enabled=self.half is not None):
            guesses = network(crops.images)
            taught = self._teacher and self._teacher(crops.images)
        options = {"box_loss": plan.box_loss} if plan.box_loss else {}
        loss = _LOSSES[type(guesses)](guesses, self._cells, crops, **options)
        if taught:
            loss = loss + TEACHER_WEIGHT * distillation_loss(guesses, taught, self._cells)
        return loss

    def validate(self, network: nn.Module) -> dict[str, float]:
        assert isinstance(network, Detector)
        engine, card = TorchEngine(network, self.device, self.half), self._plan.card
        found = [
            detect_picture(engine, card, self._val[i].numpy(), (sample.width, sample.height))
            for i, sample in enumerate(self._val.samples)
        ]
        scores = Matches.of(found, self._val.samples, len(card.classes)).mean_scores(card.threshold)
        return {"ap50": scores.ap50, "ap50_95": scores.ap50_95}

    def _pictures(self, samples: list[Sample], device: torch.device) -> Pictures:
        scales = [self._plan.card.picture_scale(s.width, s.height) for s in samples]
        return Pictures(samples, scales, device)
