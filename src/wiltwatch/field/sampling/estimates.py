"""Precision, recall and a corrected count from a two-part random sample, with 95% intervals."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import betaincinv, gammaincinv

_TAIL = 0.025
_UNSEEN_CLUMP = 4
"""Chosen by simulation, so that the interval holds for tightly clumped trees too."""


@dataclass(frozen=True)
class Estimate:
    """A figure and its 95% interval."""

    value: float
    low: float
    high: float

    def times(self, factor: float) -> "Estimate":
        """Scale by a number that is known exactly."""
        return Estimate(self.value * factor, self.low * factor, self.high * factor)

    def at_least(self, known: float) -> "Estimate":
        """Raise the figure and its interval to a number that is known to be reached."""
        return Estimate(max(self.value, known), max(self.low, known), max(self.high, known))


def share_real(real: int, judged: int, flagged: int) -> Estimate:
    """Return the precision of `flagged` detections, of which `judged` were drawn at random.

    The interval is Clopper and Pearson's, narrowed for drawing without replacement.
    """
    share = real / judged
    low = betaincinv(real, judged - real + 1, _TAIL) if real else 0.0
    high = betaincinv(real + 1, judged - real, 1 - _TAIL) if real < judged else 1.0
    return _narrowed(Estimate(share, low, high), judged / flagged, least=real / flagged)


def total_missed(counts: Sequence[int], plots: int) -> Estimate:
    """Return the trees missed in all `plots`, from the counts in plots drawn at random.

    Missed trees are rare and come in clumps, so a normal interval falls short. This one is from a
    gamma distribution with the sample's variance, or Poisson's if that is more. The upper end
    allows for one more plot, which a sample easily misses: as full as the fullest seen, or fuller
    still where only a few plots have shown how large a clump can be.
    """
    seen, drawn, occupied = sum(counts), len(counts), int(np.count_nonzero(counts))
    clump = max(1, *counts) * (1 + _UNSEEN_CLUMP / (1 + occupied))
    variance = max(seen, drawn * float(np.var(counts, ddof=1)) if drawn > 1 else 0)
    low = _gamma_quantile(seen, variance, _TAIL) if seen else 0.0
    high = _gamma_quantile(seen + clump, variance + clump**2, 1 - _TAIL)
    return _narrowed(Estimate(seen, low, high).times(plots / drawn), drawn / plots, least=seen)


def corrected_count(found: Estimate, missed: Estimate) -> Estimate:
    """Add two independent estimates; their margins add in quadrature, each side by itself."""
    value = found.value + missed.value
    below = math.hypot(found.value - found.low, missed.value - missed.low)
    above = math.hypot(found.high - found.value, missed.high - missed.value)
    return Estimate(value, value - below, value + above)


def recall(found: Estimate, missed: Estimate) -> Estimate | None:
    """Return the share of all trees that were found, or nothing if no tree was seen at all."""

    def share(hits: float, misses: float) -> float:
        return hits / (hits + misses) if hits + misses else value

    if not found.value + missed.value:
        return None
    value = found.value / (found.value + missed.value)
    if not found.value:
        return Estimate(0, 0, share(found.high, missed.low))
    below, above = (
        math.hypot(share(hits, missed.value) - value, share(found.value, misses) - value)
        for hits, misses in ((found.low, missed.high), (found.high, missed.low))
    )
    return Estimate(value, max(0, value - below), min(1, value + above))


def _gamma_quantile(mean: float, variance: float, level: float) -> float:
    return gammaincinv(mean**2 / variance, level) * variance / mean


def _narrowed(estimate: Estimate, sampled_share: float, least: float) -> Estimate:
    """Apply the finite-population correction: a census has no margin."""
    value, keep = estimate.value, math.sqrt(1 - sampled_share)
    low = max(least, value - (value - estimate.low) * keep)
    return Estimate(value, float(low), float(value + (estimate.high - value) * keep))
