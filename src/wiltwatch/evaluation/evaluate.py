"""A model of any kind scored on one split."""

from pathlib import Path

from wiltwatch.core.progress import Progress, silent
from wiltwatch.datasets.classes import with_classes
from wiltwatch.datasets.records import Dataset
from wiltwatch.errors import WiltwatchError
from wiltwatch.evaluation.boxes import BoxReport
from wiltwatch.evaluation.chips import ChipReport
from wiltwatch.evaluation.class_map import ClassMap
from wiltwatch.evaluation.masks import MaskReport
from wiltwatch.evaluation.trials import Scored
from wiltwatch.inference.card import Model

AnyReport = BoxReport | MaskReport | ChipReport


def for_model(dataset: Dataset, model: Model, rename: ClassMap | None = None) -> Dataset:
    """Number a data set by a model's classes, or refuse labels that cannot score the model."""
    card = model.card
    if dataset.task not in (card.task, *card.kind.also_scored_on):
        raise WiltwatchError(
            f"{model.folder} gives {card.kind.labels}, but {dataset.root} has "
            f"{dataset.kind.labels}. Score it on labels of its own kind."
        )
    rename = rename or ClassMap()
    rename.check([*dataset.classes, *card.classes])
    classes = rename.names(card.classes)
    left_out = not all(map(rename, dataset.classes))
    if not card.kind.gives_boxes and (left_out or classes != card.classes):
        raise WiltwatchError(
            f"{model.folder} gives {card.kind.labels}, so --class can only give the labels' "
            f"classes the model's names: {', '.join(card.classes)}."
        )
    return with_classes(rename.rename_labels(dataset), classes)


def score_split(
    model: Model,
    dataset: Dataset,
    split: str,
    threshold: float | None,
    resolution: float | None,
    progress: Progress = silent,
    pictures: Path | None = None,
    by_centre: bool = False,
    rename: ClassMap | None = None,
) -> AnyReport:
    """Score a data set that has the model's classes. With no threshold, choose the best.

    `pictures` is a folder in which to draw the confusion matrix and the worst mistakes.
    """
    job = (model, dataset, resolution, progress, by_centre, rename or ClassMap())
    return model.card.kind.load("scorer")(*job).report(split, threshold, pictures)


def model_trial(
    model: Model, dataset: Dataset, split: str, fold: int | None, progress: Progress
) -> Scored:
    """Run a model on val, for its threshold, and on `split`."""
    scorer = model.card.kind.load("scorer")(model, dataset, dataset.resolution, progress)
    return scorer.trial(split, fold)
