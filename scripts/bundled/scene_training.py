"""One stage of training on scenes that are drawn afresh, with the package's own loop."""

import shutil
from collections.abc import Callable
from dataclasses import asdict
from functools import lru_cache
from pathlib import Path

import msgspec
import numpy as np
import torch

from bundled.painting import Scene
from bundled.scenes import SceneMaker, photograph_scene
from bundled.sources import Picture
from wiltwatch.core.files import staged_folder
from wiltwatch.core.progress import Progress
from wiltwatch.datasets.records import Dataset
from wiltwatch.geo.boxes import areas
from wiltwatch.inference.card import Model
from wiltwatch.inference.engine import open_engine
from wiltwatch.inference.engines.pytorch import load_network
from wiltwatch.inference.tiling import detect_picture
from wiltwatch.training.batches import BoxBatch
from wiltwatch.training.checkpoint import plain_tensors
from wiltwatch.training.detection import TEACHER_WEIGHT, DetectionTask
from wiltwatch.training.device import choose_device, half_type
from wiltwatch.training.export import write_model
from wiltwatch.training.loop import fit
from wiltwatch.training.losses.anchor_free import aligned_loss, distillation_loss
from wiltwatch.training.plan import TrainingPlan, make_plan
from wiltwatch.training.settings import TrainSettings
from wiltwatch.training.start import first_network
from wiltwatch.training.team import Team

KEPT_BATCHES = 100
"""Composing is slow, so each run of this many batches is shown twice, by different cameras."""
MIN_VISIBLE = 0.4
"""A crown that the scene's edge cuts to less than this share is ignored."""
ALARM_SCORE = 0.1


class SceneTask(DetectionTask):
    """Takes its batches from a `SceneMaker`. The data set only gives the scores in the log."""

    def __init__(
        self,
        plan: TrainingPlan,
        dataset: Dataset,
        device: torch.device,
        maker: SceneMaker,
        base: Model,
    ) -> None:
        super().__init__(plan, dataset, device, half_type(device))
        self._maker = maker
        self._base = load_network(base).requires_grad_(False).to(device)
        self._base.to(memory_format=torch.channels_last)
        self._composed = lru_cache(KEPT_BATCHES)(self._compose)

    def loss(self, network, rng, drawn):
        run, place = divmod(drawn.start // len(drawn), KEPT_BATCHES)
        scenes = self._composed(run // 2, place)
        batch, ignored = self._batch([photograph_scene(rng, scene) for scene in scenes])
        predictions, _ = self.forward(network, batch.images)
        logits = predictions.logits.masked_fill(ignored[..., None], -20)
        loss = aligned_loss(predictions._replace(logits=logits), self._cells, batch)
        if tiles := [row for row, scene in enumerate(scenes) if scene.kind == "tile"]:
            own = type(predictions)(*(part[tiles] for part in predictions))
            taught = distillation_loss(own, self._base(batch.images[tiles]), self._cells)
            loss = loss + TEACHER_WEIGHT * len(tiles) / len(scenes) * taught
        return loss

    def _compose(self, run: int, place: int) -> list[Scene]:
        schedule = self.plan.schedule
        rng = np.random.default_rng([schedule.seed, run, place, 1])
        return [self._maker.compose(rng, self.plan.crop) for _ in range(schedule.batch)]

    def _batch(self, pictures: list[Picture]) -> tuple[BoxBatch, torch.Tensor]:
        """Return the batch, and for each cell whether the loss leaves it out."""
        cells = self._cells.cpu().numpy()[:, None]

        def inside(boxes: np.ndarray) -> np.ndarray:
            return ((cells > boxes[:, :2]) & (cells < boxes[:, 2:])).all(axis=2).any(axis=1)

        shown, ignored = [], []
        for picture in pictures:
            clipped = picture.dead.clip(0, self.plan.crop)
            visible = areas(clipped) > MIN_VISIBLE * areas(picture.dead)
            shown.append(clipped[visible])
            doubtful = np.vstack([picture.doubtful, picture.dead[~visible]])
            ignored.append(inside(doubtful) & ~inside(shown[-1]))
        boxes = np.zeros((len(shown), max(1, *map(len, shown)), 4), np.float32)
        for slots, found in zip(boxes, shown, strict=True):
            slots[: len(found)] = found
        images = np.stack([picture.pixels for picture in pictures])
        images, boxes, labels, ignored = (
            torch.from_numpy(array).to(self.device)
            for array in (images, boxes, np.zeros(boxes.shape[:2], np.int64), np.array(ignored))
        )
        return BoxBatch(images.permute(0, 3, 1, 2).float(), boxes, labels), ignored


def box_finder(model: Model) -> Callable[[np.ndarray], np.ndarray]:
    """Return a function that gives a model's boxes in pixels at the network's scale."""
    engine = open_engine(model, 1)

    def find(pixels: np.ndarray) -> np.ndarray:
        found = detect_picture(engine, model.card, pixels, pixels.shape[1::-1])
        return found.boxes[found.scores >= ALARM_SCORE]

    return find


def train_on_scenes(
    maker: SceneMaker,
    base: Model,
    dataset: Dataset,
    folder: Path,
    settings: TrainSettings,
    progress: Progress,
) -> None:
    """Train from `settings.start`, showing it its own false alarms, and keep the last weights."""
    plan, device = make_plan(settings, dataset), choose_device(settings.device)
    maker.sources.mine_false_alarms(box_finder(plan.start))
    task = SceneTask(plan, dataset, device, maker, base)
    checkpoint = folder.with_suffix(".training") / "state.safetensors"
    state = fit(first_network(plan), task, Team(device), checkpoint, progress)
    record = asdict(plan.schedule) | {"crop": plan.crop, "start": plan.start.digest()}
    card = msgspec.structs.replace(plan.card, training=record | {"scenes": maker.shares})
    with staged_folder(folder) as staged:
        write_model(staged, card, plain_tensors(state.average.state_dict()), task.val[0].numpy())
    shutil.rmtree(checkpoint.parent)
