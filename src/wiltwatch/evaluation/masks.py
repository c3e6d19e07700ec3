"""A segmenter scored by pixel and by tree."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from wiltwatch.core.progress import Progress, silent
from wiltwatch.datasets.classes import with_classes
from wiltwatch.datasets.records import UNLABELLED, Sample
from wiltwatch.evaluation.counts import CountedReport, class_mean, class_scores, confusion_of, share
from wiltwatch.evaluation.scorer import Scorer
from wiltwatch.evaluation.trials import CountedTrial, Scored
from wiltwatch.inference.card import Card, Model
from wiltwatch.inference.engine import Engine
from wiltwatch.inference.masks import crown_score, label_pixels, suspicion
from wiltwatch.inference.pictures import map_files
from wiltwatch.inference.tiling import segment_picture

BACKGROUND = "background"
TREE_COUNTS = ("trees", "trees_found", "false_alarms")
_STEPS = 100
_PLAUSIBLE = range(5, 96)


@dataclass(frozen=True)
class MaskReport(CountedReport):
    """A segmenter's scores at `threshold`. Classes are scored by pixel, the background first."""

    trees: int
    """The labelled regions of the listed classes."""
    trees_found: int
    false_alarms: int
    """Labelled healthy trees given a diseased verdict, and found patches that touch no label."""
    metric = "iou"


def mask_figures(counts: np.ndarray, card: Card) -> dict[str, float | None]:
    """Compute the figures from the sum of `mask_counts`.

    IoU, precision and recall are means over the listed classes. mIoU and mPA are over all classes
    and the background.
    """
    size = 1 + len(card.classes)
    every = class_scores(counts[: size * size].reshape(size, size))
    listed = [every[target + 1] for target in card.targets]
    trees, found, alarms = counts[size * size :]
    return {
        "iou": class_mean(listed, "iou"),
        "miou": class_mean(every, "iou"),
        "mpa": class_mean(every, "recall"),
        "precision": class_mean(listed, "precision"),
        "recall": class_mean(listed, "recall"),
        "tree_precision": share(found, found + alarms),
        "tree_recall": share(found, trees),
    }


def mask_counts(scores: np.ndarray, sample: Sample, card: Card, threshold: float) -> np.ndarray:
    """Return one picture's flattened confusion matrix, followed by its `TREE_COUNTS`."""
    from scipy import ndimage  # only now, since boxes and chips are scored without it

    assert sample.regions is not None
    regions, suspect = sample.regions(), suspicion(scores, card)
    true = sample.classes_of(regions)
    known = true != UNLABELLED
    found = label_pixels(scores, card, threshold)
    confusion = confusion_of(true[known], found[known], 1 + len(card.classes))
    places = ndimage.value_indices(regions.clip(min=0), ignore_value=0)
    diseased = np.isin([sample.labels[number - 1] for number in places], card.targets)
    called = np.array([crown_score(suspect[at]) >= threshold for at in places.values()], bool)
    count, patches, stats, _ = cv2.connectedComponentsWithStats((suspect >= threshold).view("u1"))
    stray = np.bincount(patches[regions != 0], minlength=count) == 0
    stray &= stats[:, cv2.CC_STAT_AREA] >= card.box_pixels[0] ** 2 / 4  # smaller ones are specks
    alarms = stray[1:].sum() + (called & ~diseased).sum()
    return np.append(confusion, [diseased.sum(), (called & diseased).sum(), alarms])


def suspicion_counts(scores: np.ndarray, sample: Sample, card: Card) -> np.ndarray:
    """Return (2, steps + 1): the other and the diseased pixels at each hundredth of suspicion."""
    true = sample.mask()
    kinds = np.zeros(256, np.intp)
    kinds[np.add(card.targets, 1)], kinds[UNLABELLED] = 1, 2
    steps = (suspicion(scores, card) * _STEPS).astype(np.intp).clip(0, _STEPS)
    return np.bincount((kinds[true] * (_STEPS + 1) + steps).ravel(), None, 3 * _STEPS + 3).reshape(
        3, -1
    )[:2]


def best_threshold(counts: np.ndarray) -> tuple[float, float]:
    """Return the threshold that gives diseased ground its best IoU, and that IoU."""
    false, hits = counts[:, ::-1].cumsum(axis=1)[:, ::-1][:, _PLAUSIBLE]
    ious = hits / np.maximum(counts[1].sum() + false, 1)
    tied = np.flatnonzero(ious >= ious.max() - 1e-9)
    return _PLAUSIBLE[tied[len(tied) // 2]] / _STEPS, float(ious.max())


def choose_threshold(
    model: Model, samples: Sequence[Sample], resolution: float | None, progress: Progress = silent
) -> float:
    """Return the `best_threshold` over these pictures."""
    counts = _count(suspicion_counts, model, samples, resolution, progress)
    return best_threshold(counts.sum(axis=0))[0]


def count_masks(
    model: Model,
    samples: Sequence[Sample],
    threshold: float,
    resolution: float | None,
    progress: Progress = silent,
) -> np.ndarray:
    """Return each picture's `mask_counts`."""
    return _count(partial(mask_counts, threshold=threshold), model, samples, resolution, progress)


def _count(
    counts: Callable[[np.ndarray, Sample, Card], np.ndarray],
    model: Model,
    samples: Sequence[Sample],
    resolution: float | None,
    progress: Progress,
) -> np.ndarray:
    def count(engine: Engine, place: int, pixels: np.ndarray, size: tuple[int, int]) -> np.ndarray:
        return counts(segment_picture(engine, model.card, pixels, size), samples[place], model.card)

    paths = [sample.image for sample in samples]
    return np.array(map_files(count, model, paths, resolution, samples[0].bands, progress))


def mask_report(counts: np.ndarray, card: Card, split: str, threshold: float) -> MaskReport:
    """Return the report for the pictures' `mask_counts`."""
    total, names = counts.sum(axis=0), [BACKGROUND, *card.classes]
    confusion = total[: -len(TREE_COUNTS)].reshape(len(names), -1)
    classes = dict(zip(names, class_scores(confusion), strict=True))
    figures, trees = mask_figures(total, card), total[-len(TREE_COUNTS) :].tolist()
    return MaskReport(split, len(counts), threshold, figures, classes, confusion.tolist(), *trees)


class MaskScorer(Scorer):
    """Counts pixels and trees."""

    def report(self, split: str, threshold: float | None, pictures: Path | None) -> MaskReport:
        model, samples = self.model, self.dataset.splits[split]
        if threshold is None:
            threshold = choose_threshold(model, samples, self.resolution, self.progress)
        counts = count_masks(model, samples, threshold, self.resolution, self.progress)
        report = mask_report(counts, model.card, split, threshold)
        if pictures:
            from wiltwatch.evaluation.plots import write_confusion, write_masks

            names = list(report.classes)
            wrong_pixels = counts[:, : len(names) ** 2] @ (1 - np.eye(len(names))).ravel()
            worst = [samples[i] for i in np.argsort(-wrong_pixels)]
            write_masks({"": (model, threshold)}, worst, self.resolution, pictures / "mistakes.jpg")
            write_confusion(report.confusion, names, "Pixels", pictures / "confusion.png")
        return report

    def trial(self, split: str, fold: int | None) -> Scored:
        model, splits = self.model, with_classes(self.dataset, self.model.card.classes).splits
        threshold = choose_threshold(model, splits["val"], self.resolution, self.progress)
        counts = count_masks(model, splits[split], threshold, self.resolution, self.progress)
        return CountedTrial(splits[split], counts, mask_figures, threshold, model, fold)
