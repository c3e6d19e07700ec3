"""A model of any kind scored on one split."""

from pathlib import Path

from wiltwatch.core.progress import Progress, silent
from wiltwatch.datasets.classes import with_classes
from wiltwatch.datasets.records import Dataset
from wiltwatch.errors import WiltwatchError
from wiltwatch.evaluation.boxes import BoxReport
from wiltwatch.evaluation.chips import ChipReport
from wiltwatch.evaluation.masks import MaskReport
from wiltwatch.evaluation.scorer import Scorer
from wiltwatch.evaluation.trials import Scored
from wiltwatch.inference.card import Model

AnyReport = BoxReport | MaskReport | ChipReport


def for_model(dataset: Dataset, model: Model) -> Dataset:
    """Number a data set by a model's classes, or refuse labels that cannot score the model."""
    card = model.card
    if dataset.task not in (card.task, *card.kind.also_scored_on):
        raise WiltwatchError(
            f"{model.folder} gives {card.kind.labels}, but {dataset.root} has "
            f"{dataset.kind.labels}. Score it on labels of its own kind."
        )
    return with_classes(dataset, card.classes)


def score_split(
    model: Model,
    dataset: Dataset,
    split: str,
    threshold: float | None,
    resolution: float | None,
    progress: Progress = silent,
    pictures: Path | None = None,
) -> AnyReport:
    """Score a data set that has the model's classes. With no threshold, choose the best.

    `pictures` is a folder in which to draw the confusion matrix and the worst mistakes.
    """
    return _scorer(model, dataset, resolution, progress).report(split, threshold, pictures)


def model_trial(
    model: Model, dataset: Dataset, split: str, fold: int | None, progress: Progress
) -> Scored:
    """Run a model on val, for its threshold, and on `split`."""
    return _scorer(model, dataset, dataset.resolution, progress).trial(split, fold)


def _scorer(model: Model, dataset: Dataset, resolution: float | None, progress: Progress) -> Scorer:
    return model.card.kind.load("scorer")(model, dataset, resolution, progress)
