"""A model scored on one split, through the engine that surveys run."""

from dataclasses import dataclass

import numpy as np

from wiltwatch.core.progress import Progress, silent
from wiltwatch.datasets.records import Dataset
from wiltwatch.errors import WiltwatchError
from wiltwatch.evaluation.metrics import Matches, Mistake, Scores, confusions
from wiltwatch.geo.boxes import Detections
from wiltwatch.inference.card import Model
from wiltwatch.inference.pictures import detect_files


@dataclass(frozen=True)
class BoxReport:
    """The figures. Precision, recall and F1 are at `threshold` and IoU 0.5."""

    split: str
    pictures: int
    threshold: float
    mean: Scores
    """Over the classes that have boxes in the split."""
    classes: dict[str, Scores]
    confusion: list[list[int]]
    """Rows are true classes and columns found ones, in the model's order, background last."""
    false_alarms_per_hectare: float | None
    metric = "ap50"

    @property
    def headline(self) -> float:
        """The one figure by which to compare models."""
        return self.mean.ap50


@dataclass(frozen=True, eq=False)
class Evaluation:
    """A report with what lies behind it."""

    report: BoxReport
    classes: list[str]
    found: list[Detections]
    matches: Matches
    misses: list[Mistake]
    alarms: list[Mistake]


def evaluate(
    model: Model,
    dataset: Dataset,
    split: str,
    threshold: float | None,
    resolution: float | None,
    progress: Progress = silent,
) -> Evaluation:
    """Score a data set that has the model's classes. With no threshold, choose the best."""
    samples, classes = dataset.splits[split], dataset.classes
    if not any(len(sample.boxes) for sample in samples):
        raise WiltwatchError(f"The {split} split of {dataset.root} has no boxes to score against.")
    paths = [sample.image for sample in samples]
    found = detect_files(model, paths, resolution, progress, samples[0].bands)
    matches = Matches.of(found, samples, len(classes))
    threshold = matches.best_threshold() if threshold is None else threshold
    counts, misses, alarms = confusions(found, samples, len(classes), threshold)
    metres = resolution or model.card.resolution
    pixels = np.sum([sample.width * sample.height for sample in samples], dtype=float)
    report = BoxReport(
        split=split,
        pictures=len(samples),
        threshold=threshold,
        mean=matches.mean_scores(threshold),
        classes={classes[c]: matches.class_scores(c, threshold) for c in matches.present()},
        confusion=counts.tolist(),
        false_alarms_per_hectare=metres and float(len(alarms) / (pixels * metres**2 / 10_000)),
    )
    return Evaluation(report, classes, found, matches, misses, alarms)
