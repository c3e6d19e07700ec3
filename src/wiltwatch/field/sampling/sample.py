"""A random sample of detections and of plots, and what it says about the whole survey."""

import json
import secrets
from collections import Counter
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from wiltwatch.field.sampling.plots import all_plots, plot_side, plots_under, searched_plots
from wiltwatch.store.records import Event, Plants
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
    """All the trees on the imaged ground, flagged or not."""


def draw_sample(survey: Survey, trees: int, plots: int, seed: int | None = None) -> Event:
    """Return the record of a sample at the present threshold.

    A survey keeps its first seed, and so each detection and plot keeps its place in the draw. A
    larger sample therefore contains the smaller one, and nobody can draw until they like it.
    """
    if earlier := survey.query("SELECT details FROM events WHERE kind = 'sample' LIMIT 1"):
        seed = json.loads(earlier[0][0])["seed"]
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
    look_alike = np.isin(detections.classes, survey.settings["look_alikes"])
    return detections.ids[(detections.scores >= threshold) & ~look_alike]


def _accuracy(survey: Survey, sample: dict[str, Any]) -> Accuracy:
    """Half-finished parts give no figure, as people leave the hard cases until last."""
    from wiltwatch.field.sampling import (
        estimates,  # SciPy is slow to load, and most surveys have no sample
    )

    trees = survey.candidates()
    flagged = np.isin(trees.ids, _flagged(survey, survey.detections(), sample["threshold"]))
    judged = trees.review != ""
    real = (trees.review == "accepted") & ~np.isin(trees.classes, survey.settings["look_alikes"])
    real &= ~np.isin(trees.change, ("gone", "not flown"))  # accepted in an earlier season
    drawn = flagged if judged[flagged].all() else np.isin(trees.ids, sample["trees"])
    searched, plots = searched_plots(survey), [(column, row) for column, row in sample["plots"]]
    if len(searched) == sample["all_plots"]:  # as with the trees, a census beats a sample
        plots = list(searched)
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
    if result.plots_searched < result.plots_drawn:
        return result
    places = plots_under(trees[real & ~flagged].centres(), plot_side(survey))
    counts = Counter(map(tuple, places.tolist()))
    missed = estimates.total_missed([counts[plot] for plot in plots], result.plots)
    return replace(
        result,
        recall=estimates.recall(found, missed),
        count=estimates.corrected_count(found, missed),
    )
