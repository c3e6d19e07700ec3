"""A model scored on one split, through the engine that surveys run."""

from dataclasses import dataclass
from pathlib import Path

from wiltwatch.core.progress import Progress, silent
from wiltwatch.datasets.records import Dataset
from wiltwatch.errors import WiltwatchError
from wiltwatch.evaluation.class_map import ClassMap, renumbered
from wiltwatch.evaluation.metrics import Matches, Mistake, Scores, confusions
from wiltwatch.evaluation.scorer import Scorer
from wiltwatch.evaluation.trials import Scored, make_trial
from wiltwatch.geo.boxes import Detections
from wiltwatch.inference.card import Model
from wiltwatch.inference.pictures import detect_files


@dataclass(frozen=True)
class BoxReport:
    """A detector's scores. Precision, recall and F1 are at `threshold`."""

    split: str
    pictures: int
    threshold: float
    mean: Scores
    """Over the classes that have boxes in the split."""
    classes: dict[str, Scores]
    confusion: list[list[int]]
    """Rows are true classes and columns found ones, in the model's order, background last."""
    false_alarms_per_hectare: float | None
    """None if the pictures' resolution is not known."""
    match: str = "iou"
    """`iou`: a hit overlaps a true box at IoU 0.5. `centre`: its centre is in a true box."""
    metric = "ap50"

    @property
    def headline(self) -> float:
        """The one figure by which to compare models."""
        return self.mean.ap50


@dataclass(frozen=True, eq=False)
class Evaluation:
    """A detector's report, with the detections and mistakes that it was computed from."""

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
    by_centre: bool = False,
    rename: ClassMap | None = None,
) -> Evaluation:
    """Score a data set that has the model's classes. With no threshold, choose the best."""
    samples, classes = dataset.splits[split], dataset.classes
    if not any(len(sample.boxes) for sample in samples):
        raise WiltwatchError(f"The {split} split of {dataset.root} has no boxes to score against.")
    paths = [sample.image for sample in samples]
    found = detect_files(model, paths, resolution, progress, samples[0].bands)
    numbers = (rename or ClassMap()).numbers(model.card.classes, classes)
    found = [renumbered(own, numbers) for own in found]
    matches = Matches.of(found, samples, len(classes), by_centre)
    threshold = matches.best_threshold() if threshold is None else threshold
    counts, misses, alarms = confusions(found, samples, len(classes), threshold, by_centre)
    pixels = sum(sample.width * sample.height for sample in samples)
    hectares = resolution and pixels * resolution**2 / 10_000
    report = BoxReport(
        split=split,
        pictures=len(samples),
        threshold=threshold,
        mean=matches.mean_scores(threshold),
        classes={classes[c]: matches.class_scores(c, threshold) for c in matches.present()},
        confusion=counts.tolist(),
        false_alarms_per_hectare=len(alarms) / hectares if hectares else None,
        match="centre" if by_centre else "iou",
    )
    return Evaluation(report, classes, found, matches, misses, alarms)


class BoxScorer(Scorer):
    """Matches found boxes to true ones."""

    def report(self, split: str, threshold: float | None, pictures: Path | None) -> BoxReport:
        evaluation = evaluate(
            self.model,
            self.dataset,
            split,
            threshold,
            self.resolution,
            self.progress,
            self.by_centre,
            self.rename,
        )
        if pictures:
            from wiltwatch.evaluation.plots import write_plots

            write_plots(evaluation, pictures)
        return evaluation.report

    def trial(self, split: str, fold: int | None) -> Scored:
        model, dataset = self.model, self.dataset
        numbers = self.rename.numbers(model.card.classes, dataset.classes)
        samples = [*dataset.splits["val"], *dataset.splits[split]]
        paths = list(dict.fromkeys(sample.image for sample in samples))
        every = detect_files(model, paths, self.resolution, self.progress, samples[0].bands)
        found = {path: renumbered(own, numbers) for path, own in zip(paths, every, strict=True)}
        return make_trial(found, dataset, split, model, fold)
