"""A classifier scored on chips, each given its likeliest class."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from wiltwatch.core.progress import Progress, silent
from wiltwatch.datasets.classes import with_classes
from wiltwatch.datasets.records import Sample
from wiltwatch.evaluation.counts import CountedReport, class_scores, share
from wiltwatch.evaluation.scorer import Scorer
from wiltwatch.evaluation.trials import CountedTrial, Scored
from wiltwatch.inference.card import Card, Model
from wiltwatch.inference.pictures import classify_files

CHIP_THRESHOLD = 0.5


class ChipReport(CountedReport):
    """A classifier's scores. They do not depend on `threshold`, which is for surveys."""

    metric = "accuracy"


def chip_figures(counts: np.ndarray, card: Card) -> dict[str, float | None]:
    """Return the accuracy over all classes, and the satellite paper's five figures.

    Those take the listed classes together as positive; TPRF and FPRF count only mistakes between
    them and the healthy classes. They are None if the card does not say which those are.
    """
    confusion = counts.reshape(len(card.classes), -1)
    other = np.isin(card.classes, card.look_alikes)
    sick, forest = ~other, np.isin(card.classes, card.healthy)

    def chips(true: np.ndarray, found: np.ndarray) -> int:
        return confusion[np.ix_(true, found)].sum()

    hits, alarms, passed = chips(sick, sick), chips(other, sick), chips(other, other)
    in_forest = chips(forest, sick)
    paper = {
        "oa": share(hits + passed, confusion.sum()),
        "tpr": share(hits, confusion[sick].sum()),
        "fpr": share(alarms, alarms + passed),
        "tprf": share(hits, hits + chips(sick, forest)) if forest.any() else None,
        "fprf": share(in_forest, in_forest + chips(forest, forest)),
    }
    accuracy = share(confusion.trace(), confusion.sum())
    return {"accuracy": accuracy, **(paper if other.any() else dict.fromkeys(paper))}


def chip_pairs(model: Model, samples: Sequence[Sample], progress: Progress = silent) -> np.ndarray:
    """Return each chip's cell in the flattened confusion matrix."""
    scores = classify_files(model, [s.image for s in samples], progress, samples[0].bands)
    return np.array([s.labels[0] for s in samples]) * scores.shape[1] + scores.argmax(axis=1)


def chip_report(pairs: np.ndarray, card: Card, split: str, threshold: float) -> ChipReport:
    """Return the report for the cells that `chip_pairs` gave."""
    counts = np.bincount(pairs, minlength=len(card.classes) ** 2)
    confusion = counts.reshape(len(card.classes), -1)
    classes = dict(zip(card.classes, class_scores(confusion), strict=True))
    figures = chip_figures(counts, card)
    return ChipReport(split, len(pairs), threshold, figures, classes, confusion.tolist())


class ChipScorer(Scorer):
    """Counts chips by their true and their likeliest class."""

    def report(self, split: str, threshold: float | None, pictures: Path | None) -> ChipReport:
        card, samples = self.model.card, self.dataset.splits[split]
        pairs = chip_pairs(self.model, samples, self.progress)
        report = chip_report(pairs, card, split, CHIP_THRESHOLD if threshold is None else threshold)
        if pictures:
            from wiltwatch.evaluation.plots import write_confusion, write_wrong_chips

            write_wrong_chips(samples, pairs, card.classes, pictures / "mistakes.jpg")
            write_confusion(report.confusion, card.classes, "Chips", pictures / "confusion.png")
        return report

    def trial(self, split: str, fold: int | None) -> Scored:
        from scipy import sparse

        card = self.model.card
        samples = with_classes(self.dataset, card.classes).splits[split]
        cells = (np.arange(len(samples)), chip_pairs(self.model, samples, self.progress))
        shape = (len(samples), len(card.classes) ** 2)
        counts = sparse.csr_array((np.ones(len(samples)), cells), shape)
        return CountedTrial(samples, counts, chip_figures, card.threshold, self.model, fold)
