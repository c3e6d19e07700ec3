"""Whether a gap is beyond noise: a paired bootstrap over groups of pictures, and seeds."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from scipy.special import ndtr, stdtrit

from wiltwatch.evaluation.trials import Scored

RESAMPLES = 1000
FEWEST_GROUPS = 5


def resampled(trials: Sequence[Scored], groups: Mapping[Path, int], row: int) -> np.ndarray:
    """Return a row's mean metric in each resample.

    Every row gets the same draws of groups, which pairs them, and its own draws of seeds.
    """
    names, numbers = np.unique(list(groups.values()), return_inverse=True)
    number = dict(zip(groups, numbers, strict=True))
    shares = np.full(len(names), 1 / len(names))
    draws = np.random.default_rng(0).multinomial(len(names), shares, RESAMPLES)
    by_seed = defaultdict(list)
    for trial in trials:
        members = np.array([number[sample.image] for sample in trial.samples])
        scores = [trial.weighted(draw[members]) for draw in draws]
        by_seed[trial.training.get("seed")].append(scores)
    seeds = np.array(
        [np.ma.masked_invalid(folds).mean(axis=0).filled(np.nan) for folds in by_seed.values()]
    )
    chosen = np.random.default_rng([1, row]).integers(len(seeds), size=seeds.shape)
    return np.take_along_axis(seeds, chosen, axis=0).mean(axis=0)


def interval(gaps: np.ndarray, groups: int) -> tuple[float, float]:
    """Return a 95% percentile interval, widened as Student's t is, since sites are few."""
    tail = ndtr(np.sqrt(groups / (groups - 1)) * stdtrit(groups - 1, 0.025))
    low, high = np.nanquantile(gaps, [tail, 1 - tail])
    return float(low), float(high)
