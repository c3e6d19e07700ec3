"""A random sample of detections and of plots, and what it says about the whole survey."""

import secrets
from collections import Counter
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import shapely

from wiltwatch.field.sampling.plots import all_plots, plot_side, plots_under, searched_plots
from wiltwatch.store.records import Event, Plants, Trees
from wiltwatch.store.survey import Survey

if TYPE_CHECKING:
    from wiltwatch.field.sampling.estimates import Estimate


@dataclass(frozen=True)
class Accuracy:
    """The model's accuracy at one threshold. A figure is None until its part has been finished."""

    threshold: float
    flagged: int
    """Detections that pass the threshold."""
    trees_drawn: int
    trees_judged: int
    plots: int
    plots_drawn: int
    plots_searched: int
    precision: "Estimate | None" = None
    recall: "Estimate | None" = None
    count: "Estimate | None" = None
    """All the trees on the judged ground, flagged or not."""


def draw_sample(survey: Survey, trees: int, plots: int, seed: int | None = None) -> Event:
    """Return the record of a sample at the present threshold.

    A survey keeps its first seed, and so each detection and plot keeps its place in the draw. A
    larger sample therefore contains the smaller one, and nobody can draw until they like it.
    """
    if earlier := survey.events_of(kind="sample"):
        seed = earlier[0].details["seed"]
    elif seed is None:
        seed = secrets.randbits(32)
    random, threshold = np.random.default_rng(seed), survey.threshold()
    detections, ground = survey.detections(), all_plots(survey)
    shuffled = detections[random.permutation(len(detections))]
    details = {
        "seed": seed,
        "threshold": threshold,
        "trees": _flagged(survey, shuffled, threshold)[:trees].tolist(),
        "plots": random.permutation(ground)[:plots].tolist(),
        "all_plots": len(ground),
    }
    return Event("sample", details=details)


def accuracy(survey: Survey) -> Accuracy | None:
    """Return the figures of the latest finished sample, or else the latest one's progress."""
    samples = survey.in_force("sample")
    results = []
    for sample in reversed(samples):
        results.append(_accuracy(survey, sample.details))
        if results[-1].count:
            return results[-1]
    return results[0] if results else None


def _flagged(survey: Survey, detections: Plants, threshold: float) -> np.ndarray:
    """Return the ids that the model alone would list."""
    look_alike = np.isin(detections.classes, survey.settings.look_alikes)
    return detections.ids[(detections.scores >= threshold) & ~look_alike]


def _accuracy(survey: Survey, sample: dict[str, Any]) -> Accuracy:
    """Work out one sample. A half-finished part gives no figure: people leave hard cases last."""
    # SciPy is slow to load, and most surveys have no sample.
    from wiltwatch.field.sampling import estimates

    trees = survey.candidates()
    flagged = np.isin(trees.ids, _flagged(survey, survey.detections(), sample["threshold"]))
    judged, real = (trees.review != "") | trees.has_result, _real(survey, trees)
    drawn = flagged if judged[flagged].all() else np.isin(trees.ids, sample["trees"])
    searched, plots = searched_plots(survey), [(column, row) for column, row in sample["plots"]]
    if len(searched) >= sample["all_plots"]:  # as with the trees, a census is better than a sample
        every = [(column, row) for column, row in all_plots(survey).tolist()]
        plots = every if searched.issuperset(every) else plots
    result = Accuracy(
        sample["threshold"],
        int(flagged.sum()),
        int(drawn.sum()),
        int((drawn & judged).sum()),
        sample["all_plots"],
        len(plots),
        len(searched.intersection(plots)),
    )
    if result.trees_judged < result.trees_drawn:
        return result
    found = estimates.Estimate(0, 0, 0)
    if result.flagged:
        share = estimates.share_real(int((drawn & real).sum()), result.trees_drawn, result.flagged)
        result, found = replace(result, precision=share), share.times(result.flagged)
    if not plots or result.plots_searched < result.plots_drawn:
        return result
    added = trees[real & ~flagged].centres()
    added = added[~shapely.intersects_xy(survey.unjudged(), added)]
    places = plots_under(added, plot_side(survey))
    counts = Counter(map(tuple, places.tolist()))
    missed = estimates.total_missed([counts[plot] for plot in plots], result.plots)
    # Trees that people have confirmed outside the sample are there, whatever the sample suggests.
    found, missed = found.at_least(int((real & flagged).sum())), missed.at_least(len(added))
    count = estimates.corrected_count(found, missed)
    return replace(
        result,
        recall=estimates.recall(found, missed),
        count=count.at_least(int((real & flagged).sum()) + len(added)),
    )


def _real(survey: Survey, trees: Trees) -> np.ndarray:
    """Mark the trees in this flight's imagery that a reviewer or a crew says are real."""
    accepted = (trees.review == "accepted") & ~np.isin(trees.classes, survey.settings.look_alikes)
    earlier_only = trees.not_searched | (trees.change == "gone")
    return (accepted | trees.confirmed) & ~earlier_only
