"""A model of any task scored on one split."""

from pathlib import Path

import numpy as np

from wiltwatch.core.progress import Progress, silent
from wiltwatch.datasets.classes import with_classes
from wiltwatch.datasets.records import Dataset
from wiltwatch.errors import WiltwatchError
from wiltwatch.evaluation.boxes import BoxReport, evaluate
from wiltwatch.evaluation.chips import CHIP_THRESHOLD, ChipReport, chip_pairs, chip_report
from wiltwatch.evaluation.masks import MaskReport, choose_threshold, count_masks, mask_report
from wiltwatch.inference.card import Model
from wiltwatch.tasks import LABELS

AnyReport = BoxReport | MaskReport | ChipReport


def for_model(dataset: Dataset, model: Model) -> Dataset:
    """Number a data set by a model's classes. Boxes are in every data set; masks and chips not."""
    card = model.card
    if dataset.task != card.task and (card.task, dataset.task) != ("detect", "segment"):
        raise WiltwatchError(
            f"{model.folder} gives {LABELS[card.task]}, but {dataset.root} has "
            f"{LABELS[dataset.task]}. Score it on labels of its own kind."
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
    card, samples = model.card, dataset.splits[split]
    if pictures:
        from wiltwatch.evaluation import plots
    report: AnyReport
    if card.task == "detect":
        evaluation = evaluate(model, dataset, split, threshold, resolution, progress)
        if pictures:
            plots.write_plots(evaluation, pictures)
        return evaluation.report
    if card.task == "classify":
        pairs = chip_pairs(model, samples, progress)
        report = chip_report(pairs, card, split, CHIP_THRESHOLD if threshold is None else threshold)
        if pictures:
            plots.write_wrong_chips(samples, pairs, card.classes, pictures / "mistakes.jpg")
    else:
        if threshold is None:
            threshold = choose_threshold(model, samples, resolution, progress)
        counts = count_masks(model, samples, threshold, resolution, progress)
        report = mask_report(counts, card, split, threshold)
        if pictures:
            size = len(report.classes)
            wrong = counts[:, : size * size] @ (1 - np.eye(size)).ravel()
            worst = [samples[i] for i in np.argsort(-wrong)]
            plots.write_masks(
                {"": (model, threshold)}, worst, resolution, pictures / "mistakes.jpg"
            )
    if pictures:
        title = "Chips" if card.task == "classify" else "Pixels"
        plots.write_confusion(
            report.confusion, [*report.classes], title, pictures / "confusion.png"
        )
    return report
