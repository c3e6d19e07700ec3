"""Anchors fitted to a data set's boxes."""

import numpy as np
from scipy.cluster.vq import kmeans2

from wiltwatch.errors import WiltwatchError

DRAWS = 8192


def fit_anchors(sizes: np.ndarray, count: int = 9, zoom: float = 0.35) -> list[list[float]]:
    """Cluster (boxes, 2) widths and heights, in the network's pixels; return the smallest first.

    Sizes are compared by ratio, as the loss compares them. They are first scaled by up to e to the
    power `zoom` either way, as training does, which also spreads the anchors of a few alike boxes.
    """
    sizes = np.asarray(sizes, np.float64).reshape(-1, 2)
    sizes = sizes[(np.isfinite(sizes) & (sizes > 0)).all(axis=1)]
    if not len(sizes):
        raise WiltwatchError("There are no boxes to fit anchors to. Label some training images.")
    rng = np.random.default_rng(0)
    logs = np.log(sizes[rng.integers(len(sizes), size=DRAWS)])
    logs += rng.uniform(-zoom, zoom, (DRAWS, 1)) + rng.normal(0, 0.01, (DRAWS, 2))
    bands = np.array_split(logs[np.argsort(logs.sum(axis=1))], count)
    start = np.array([band[len(band) // 2] for band in bands])
    centres = kmeans2(logs, start, iter=30, minit="matrix")[0]
    return np.exp(centres[np.argsort(centres.sum(axis=1))]).round(2).clip(min=0.01).tolist()
